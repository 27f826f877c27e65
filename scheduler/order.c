#include "scheduler/order.h"

#include <math.h>

#include "scheduler/stream.h"

/* A part that is seen to this much later than it was due does not lower the rate. */
static const double lateness_ns = 2e6, never_ns = 4e18;

static sl_gate *gate_of(const sl_station *station, const sl_part *part) {
    return station->ordered ? &part->stream->gates[station->index] : NULL;
}

/* A rate limit is a bucket of `burst` rows that will be full again at *full_ns. */
static double *bucket_of(sl_station *station, const sl_part *part) {
    return station->stage->pace.per_stream ? &gate_of(station, part)->full_ns : &station->full_ns;
}

/* A part of more rows than the bucket holds waits for a full one, and leaves a debt. */
static double due_ns(sl_station *station, const sl_part *part) {
    const sl_pace *pace = &station->stage->pace;
    if (pace->drops || part->rows == 0) return 0;
    return *bucket_of(station, part) - (double)SL_MAX(pace->burst - part->rows, 0) * pace->row_ns;
}

static void pay(sl_station *station, sl_part *part, double now_ns) {
    const sl_pace *pace = &station->stage->pace;
    double *full_ns = bucket_of(station, part);
    double at_ns = fmax((double)part->arrived_ns, now_ns - lateness_ns);
    part->allowed = part->rows;
    if (pace->drops) {
        double held = (double)pace->burst - fmax(*full_ns - now_ns, 0) / pace->row_ns;
        part->allowed = SL_MIN(part->rows, (int64_t)fmax(held, 0));
        at_ns = now_ns;
    }
    if (part->allowed) *full_ns = fmax(*full_ns, at_ns) + (double)part->allowed * pace->row_ns;
}

sl_choice sl_order_choose(sl_station *station, size_t most, size_t out_chosen[],
                          int64_t *out_due_ns) {
    const sl_stage *stage = station->stage;
    bool paced = stage->pace.row_ns > 0;
    double now_ns = paced ? (double)sl_now_ns() : 0, soonest_ns = never_ns;
    sl_load load = {0};
    size_t count = 0;
    for (size_t i = 0; i < station->lobby_count && count < most && !load.full; i++) {
        sl_part *part = station->lobby[i];
        sl_gate *gate = gate_of(station, part);
        if (gate && (part->ticket != gate->next_ticket || atomic_load(&gate->running))) continue;
        if (!sl_flight_stopped(part->flight)) {
            /* Small parts must not use up what a larger one before them waits for. */
            if (soonest_ns < never_ns && !stage->pace.per_stream && part->rows > 0) continue;
            if (paced && due_ns(station, part) > now_ns) {
                soonest_ns = fmin(fmin(soonest_ns, due_ns(station, part)), never_ns / 2);
                continue;
            }
            if (!sl_batch_add(stage, &load, part)) continue;
            if (paced) pay(station, part, now_ns);
        }
        if (gate) gate->next_ticket++;
        out_chosen[count++] = i;
    }
    *out_due_ns = soonest_ns < never_ns ? (int64_t)ceil(soonest_ns) : 0;
    return (sl_choice){count, count == most || load.full || load.rows == 0 ||
                                  load.rows >= stage->settings.max_rows ||
                                  stage->kind == SL_STAGE_BY_PART};
}

void sl_order_undo(sl_station *station, const size_t chosen[], size_t count) {
    for (size_t i = 0; station->ordered && i < count; i++)
        gate_of(station, station->lobby[chosen[i]])->next_ticket--;
}

static void count_running(const sl_station *station, sl_part *const parts[], size_t count, int by) {
    for (size_t i = 0; station->stage->memory_count && i < count; i++)
        atomic_fetch_add(&parts[i]->stream->gates[station->index].running, by);
}

void sl_order_lock(const sl_station *station, sl_part *const parts[], size_t count) {
    count_running(station, parts, count, 1);
}

void sl_order_unlock(const sl_station *station, sl_part *const parts[], size_t count) {
    count_running(station, parts, count, -1);
}
