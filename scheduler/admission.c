#include "scheduler/admission.h"

#include <inttypes.h>

void sl_admission_init(sl_admission *admission, int64_t max_requests, int64_t max_bytes) {
    *admission = (sl_admission){.max_requests = max_requests, .max_bytes = max_bytes};
    TAILQ_INIT(&admission->open);
    TAILQ_INIT(&admission->waiting);
}

static void reply(sl_admission *admission, sl_lane *lane, sl_request *request,
                  const sl_status *st) {
    sl_counters *counters = &lane->counters;
    bool shed = st->code == SL_OVERLOADED || st->code == SL_DEADLINE || st->code == SL_DROPPED ||
                st->code == SL_UNAVAILABLE;
    *(st->code == SL_OK ? &counters->answered : shed ? &counters->dropped : &counters->failed) += 1;
    if (st->code == SL_OK) counters->rows += (uint64_t)request->rows;
    counters->in_flight--;
    admission->unanswered--;
    request->reply(request, st);
}

static bool fits(const sl_admission *admission, const sl_request *request) {
    return admission->requests < admission->max_requests &&
           request->bytes <= admission->max_bytes - admission->bytes;
}

static void admit(sl_admission *admission, sl_flight *flight) {
    flight->admitted = true;
    admission->requests++;
    admission->bytes += flight->request->bytes;
    sl_lane_enter(flight->lane, flight);
}

void sl_admission_abort(sl_admission *admission, sl_flight *flight, sl_code code, const char *why) {
    if (flight->answered) return;
    sl_status st;
    sl_status_set(&st, code, "%s", why);
    flight->answered = true;
    sl_flight_stop(flight, NULL);
    if (!flight->admitted) { /* it lands like any other, so that no list changes under a caller */
        TAILQ_REMOVE(&admission->waiting, flight, queued);
        admit(admission, flight);
    }
    sl_lane_withdraw(flight->lane, flight);
    reply(admission, flight->lane, flight->request, &st);
}

static sl_flight *oldest_before(const sl_admission *admission, const sl_lane *lane,
                                const sl_station *station) {
    sl_flight *flight;
    TAILQ_FOREACH(flight, &admission->open, open) {
        if (flight->lane == lane && !flight->answered &&
            atomic_load(&flight->reached) <= station->index)
            break;
    }
    return flight;
}

static sl_code apply_when_full(sl_admission *admission, sl_lane *lane, sl_status *st) {
    const sl_station *full = sl_lane_overflowing(lane);
    if (!full) return SL_OK;
    sl_status_set(st, SL_OVERLOADED, "the queue of '%s' is full", full->stage->name);
    if (full->stage->settings.when_full == SL_FULL_REJECT) return SL_OVERLOADED;
    sl_flight *oldest = oldest_before(admission, lane, full);
    if (oldest) sl_admission_abort(admission, oldest, SL_DROPPED, st->text);
    return SL_OK;
}

static sl_code examine(sl_admission *admission, sl_lane *lane, sl_request *request, sl_status *st) {
    if (admission->closed) return sl_fail(st, SL_UNAVAILABLE, "the server is shutting down");
    if (request->refusal.code != SL_OK)
        return sl_fail(st, request->refusal.code, "%s", request->refusal.text);
    SL_TRY(sl_request_check(request, st));
    if (!sl_flight_create(request)) return sl_no_memory(st);
    if (request->bytes > admission->max_bytes)
        return sl_fail(st, SL_TOO_LARGE,
                       "the request and its answer need %s, and all requests together may use %s; "
                       "send fewer rows or raise --memory",
                       sl_size_text(request->bytes).text, sl_size_text(admission->max_bytes).text);
    if (request->timeout_ns && !(TAILQ_EMPTY(&admission->waiting) && fits(admission, request)))
        return sl_fail(st, SL_OVERLOADED, "%" PRId64 " requests of %s in all are admitted already",
                       admission->requests, sl_size_text(admission->bytes).text);
    return apply_when_full(admission, lane, st);
}

int64_t sl_admission_submit(sl_admission *admission, sl_lane *lane, sl_request *request) {
    sl_status st;
    lane->counters.accepted++;
    lane->counters.in_flight++;
    admission->unanswered++;
    if (examine(admission, lane, request, &st) != SL_OK) {
        reply(admission, lane, request, &st);
        if (request->flight)
            sl_flight_destroy(request->flight);
        else
            sl_request_destroy(request);
        return 0;
    }
    sl_flight *flight = request->flight;
    flight->lane = lane;
    if (request->timeout_ns)
        flight->deadline_ns = sl_dim_add(NULL, sl_now_ns(), request->timeout_ns);
    TAILQ_INSERT_TAIL(&admission->open, flight, open);
    TAILQ_INSERT_TAIL(&admission->waiting, flight, queued);
    sl_admission_tidy(admission);
    return flight->deadline_ns;
}

void sl_admission_land(sl_admission *admission, sl_flight *flight) {
    TAILQ_REMOVE(&admission->open, flight, open);
    admission->requests--;
    admission->bytes -= flight->request->bytes;
    if (!flight->answered) {
        flight->answered = true;
        reply(admission, flight->lane, flight->request, &flight->failure);
    }
    sl_flight_destroy(flight);
}

void sl_admission_tidy(sl_admission *admission) {
    for (sl_flight *flight;
         (flight = TAILQ_FIRST(&admission->waiting)) && fits(admission, flight->request);) {
        TAILQ_REMOVE(&admission->waiting, flight, queued);
        admit(admission, flight);
    }
}

int64_t sl_admission_expire(sl_admission *admission, int64_t now_ns) {
    int64_t next_ns = 0;
    sl_flight *flight;
    TAILQ_FOREACH(flight, &admission->open, open) {
        if (flight->answered || !flight->deadline_ns) continue;
        if (flight->deadline_ns <= now_ns)
            sl_admission_abort(admission, flight, SL_DEADLINE,
                               "the timeout passed before the answer was ready");
        else if (!next_ns || flight->deadline_ns < next_ns)
            next_ns = flight->deadline_ns;
    }
    return next_ns;
}

size_t sl_admission_cut_off(sl_admission *admission) {
    size_t count = admission->unanswered;
    sl_flight *flight;
    TAILQ_FOREACH(flight, &admission->open, open) {
        sl_admission_abort(admission, flight, SL_UNAVAILABLE,
                           "the server shut down before the answer was ready");
    }
    return count;
}
