#include "scheduler/admission.h"

#include <inttypes.h>

#include "scheduler/recovery.h"

void sl_admission_init(sl_admission *admission) {
    *admission = (sl_admission){0};
    TAILQ_INIT(&admission->open);
    sl_stream_table_init(&admission->streams);
}

/* Through no fault of the request's. */
static bool is_shed(sl_code code) {
    return code == SL_OVERLOADED || code == SL_DEADLINE || code == SL_DROPPED ||
           code == SL_UNAVAILABLE || code == SL_STREAM_RESET;
}

static void count_in(sl_admission *admission, sl_lane *lane, sl_request *request) {
    if (!request->client) request->client = &admission->anonymous;
    request->pipeline = lane->pipeline;
    admission->clients += request->client->open++ == 0;
    admission->unanswered++;
    lane->counters.accepted++;
    if (lane->counters.in_flight++ == 0) sl_pressure_set_busy(&lane->pressure, true);
}

static void reply(sl_admission *admission, sl_lane *lane, sl_request *request,
                  const sl_status *st) {
    sl_counters *counters = &lane->counters;
    bool succeeded = st->code == SL_OK;
    *(succeeded           ? &counters->answered
      : is_shed(st->code) ? &counters->dropped
                          : &counters->failed) += 1;
    if (succeeded)
        counters->rows += (uint64_t)request->rows;
    else
        counters->errors[sl_code_on_wire(st->code)]++;
    lane->pressure.answers += succeeded;
    if (--counters->in_flight == 0) sl_pressure_set_busy(&lane->pressure, false);
    admission->unanswered--;
    admission->clients -= --request->client->open == 0;
    request->client = NULL;
    request->reply(request, st);
}

static void answer(sl_admission *admission, sl_flight *flight, const sl_status *st) {
    flight->answered = true;
    sl_heap_remove(&admission->deadlines, &flight->deadline);
    reply(admission, flight->lane, flight->request, st);
}

/* Streams' state counts too, but cannot shut every request out. */
static bool fits(const sl_admission *admission, const sl_request *request) {
    return admission->requests == 0 ||
           (admission->requests < admission->max_requests &&
            request->bytes <= admission->max_bytes - admission->bytes - admission->streams.bytes);
}

static void admit(sl_admission *admission, sl_flight *flight) {
    sl_heap_remove(&admission->waiting, &flight->turn);
    flight->admitted = true;
    admission->requests++;
    admission->bytes += flight->request->bytes;
    sl_lane_enter(flight->lane, flight);
}

void sl_admission_abort(sl_admission *admission, sl_flight *flight, sl_code code, const char *why) {
    if (flight->answered) return;
    sl_status st;
    sl_status_set(&st, code, "%s", why);
    sl_flight_stop(flight, NULL);
    /* It lands like any other, so that no list changes under a caller. */
    if (!flight->admitted) admit(admission, flight);
    sl_lane_withdraw(flight->lane, flight);
    answer(admission, flight, &st);
}

static sl_flight *oldest_before(const sl_admission *admission, const sl_lane *lane,
                                const sl_station *station) {
    sl_flight *flight;
    TAILQ_FOREACH(flight, &admission->open, open) {
        if (flight->lane == lane && !flight->answered && !flight->request->client->patient &&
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

/* Clients take turns, so one with few open requests waits behind few of each other's. */
static sl_code check_deadline(sl_admission *admission, sl_lane *lane, const sl_request *request,
                              sl_status *st) {
    if (admission->waiting.least || !fits(admission, request))
        return sl_fail(st, SL_OVERLOADED, "%" PRId64 " requests of %s in all are admitted already",
                       admission->requests, sl_size_text(admission->bytes).text);
    int64_t ahead =
        SL_MIN((int64_t)lane->counters.in_flight, request->client->open * admission->clients) - 1;
    if (ahead > admission->least_queue &&
        sl_pressure_refuses(&lane->pressure, ahead, request->timeout_ns, sl_now_ns()))
        return sl_fail(st, SL_OVERLOADED,
                       "behind %" PRId64 " other requests, the answer would not come in time",
                       ahead);
    return SL_OK;
}

static sl_code examine(sl_admission *admission, sl_lane *lane, sl_request *request, sl_status *st) {
    if (admission->closed && !request->client->patient)
        return sl_fail(st, SL_UNAVAILABLE, "the server is shutting down");
    if (request->refusal.code != SL_OK)
        return sl_fail(st, request->refusal.code, "%s", request->refusal.text);
    SL_TRY(sl_request_check(request, st));
    if (!sl_flight_create(request)) return sl_no_memory(st);
    if (request->bytes > admission->max_bytes)
        return sl_fail(st, SL_TOO_LARGE,
                       "the request and its answer need %s, and all requests together may use %s; "
                       "send fewer rows or raise --memory",
                       sl_size_text(request->bytes).text, sl_size_text(admission->max_bytes).text);
    if (request->timeout_ns && check_deadline(admission, lane, request, st) != SL_OK) {
        admission->refused_timeout_ns = request->timeout_ns;
        return st->code;
    }
    return request->client->patient ? SL_OK : apply_when_full(admission, lane, st);
}

static sl_code let_in(sl_admission *admission, sl_lane *lane, sl_request *request, sl_status *st) {
    sl_code code = examine(admission, lane, request, st);
    bool ordered = lane->plan->ordered_stages > 0;
    if (ordered && code == SL_OK)
        return sl_stream_join(&admission->streams, lane, request->flight, st);
    if (request->stream.size) SL_TRY(sl_stream_check_plan(&admission->streams, lane, request, st));
    if (!ordered) return code;
    bool lost = lane->plan->memory_count > 0 && (is_shed(code) || code == SL_NO_MEMORY);
    sl_stream_skip(&admission->streams, lane, request, lost);
    return code;
}

void sl_admission_submit(sl_admission *admission, sl_lane *lane, sl_request *request) {
    sl_status st;
    count_in(admission, lane, request);
    if (let_in(admission, lane, request, &st) != SL_OK) {
        reply(admission, lane, request, &st);
        if (request->flight)
            sl_flight_destroy(request->flight);
        else
            sl_request_destroy(request);
        return;
    }
    sl_flight *flight = request->flight;
    sl_client *client = request->client;
    flight->lane = lane;
    flight->submitted_ns = sl_now_ns();
    if (request->timeout_ns)
        sl_heap_push(&admission->deadlines, &flight->deadline,
                     (uint64_t)sl_dim_add(NULL, flight->submitted_ns, request->timeout_ns));
    TAILQ_INSERT_TAIL(&admission->open, flight, open);
    if (!admission->waiting.least && fits(admission, request)) {
        admit(admission, flight);
        return;
    }
    client->admission_turn = SL_MAX(client->admission_turn, admission->turn) + 1;
    sl_heap_push(&admission->waiting, &flight->turn, client->admission_turn);
}

/* A worker's first look at the clock may have come just before the submission. */
static void note_latency(const sl_flight *flight, int64_t now_ns) {
    sl_lane *lane = flight->lane;
    int64_t total_ns = SL_MAX(now_ns - flight->submitted_ns, 0);
    int64_t computing_ns = atomic_load_explicit(&flight->computing_ns, memory_order_relaxed);
    computing_ns = SL_MIN(computing_ns, total_ns);
    lane->counters.computing_ns += (uint64_t)computing_ns;
    sl_histogram_add(&lane->latencies->all_ns, total_ns);
    sl_latency_window_add(&lane->latencies->window, total_ns, computing_ns);
}

static void end_flight(sl_admission *admission, sl_flight *flight, int64_t now_ns) {
    TAILQ_REMOVE(&admission->open, flight, open);
    admission->requests--;
    admission->bytes -= flight->request->bytes;
    if (!flight->answered) {
        if (flight->failure.code == SL_OK) note_latency(flight, now_ns);
        answer(admission, flight, &flight->failure);
    }
    sl_flight_destroy(flight);
}

void sl_admission_land(sl_admission *admission, sl_flight *flight, int64_t now_ns) {
    flight->next_landed = NULL;
    if (flight->stream) flight = sl_stream_settle(&admission->streams, flight);
    for (sl_flight *next; flight; flight = next) {
        next = flight->next_landed;
        end_flight(admission, flight, now_ns);
    }
}

void sl_admission_tidy(sl_admission *admission) {
    while (admission->waiting.least) {
        sl_flight *flight = SL_CONTAINER_OF(admission->waiting.least, sl_flight, turn);
        if (!fits(admission, flight->request)) return;
        admission->turn = flight->turn.key;
        admit(admission, flight);
    }
}

void sl_admission_expire(sl_admission *admission, int64_t now_ns) {
    while (admission->deadlines.least && admission->deadlines.least->key <= (uint64_t)now_ns) {
        sl_flight *flight = SL_CONTAINER_OF(admission->deadlines.least, sl_flight, deadline);
        sl_pressure_note_expiry(&flight->lane->pressure, now_ns);
        sl_admission_abort(admission, flight, SL_DEADLINE,
                           "the timeout passed before the answer was ready");
    }
    sl_stream_table_expire(&admission->streams, now_ns);
}

int64_t sl_admission_due_ns(const sl_admission *admission) {
    int64_t idle_ns = sl_stream_table_due_ns(&admission->streams);
    if (!admission->deadlines.least) return idle_ns;
    int64_t deadline_ns = (int64_t)admission->deadlines.least->key;
    return idle_ns ? SL_MIN(idle_ns, deadline_ns) : deadline_ns;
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
