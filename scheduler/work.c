#include "scheduler/work.h"

#include <string.h>

/* Most reloads keep a stage's place, so the search starts there. */
static const sl_station *namesake(const sl_lane *lane, const sl_station *station) {
    size_t count = lane->plan->stages.count;
    for (size_t i = 0; i < count; i++) {
        const sl_station *other = &lane->stations[(station->index + i) % count];
        if (strcmp(other->stage->name, station->stage->name) == 0) return other;
    }
    return NULL;
}

void sl_work_add(sl_stage_work *sum, const sl_lane *lane, const sl_station *station, int workers) {
    const sl_station *own = namesake(lane, station);
    if (!own) return;
    int64_t now_ns = sl_now_ns();
    sum->busy_ns += own->duty->on_loop_ns;
    for (int w = 0; w < workers; w++) sum->busy_ns += sl_meter_read(&own->duty->meters[w], now_ns);
    for (int r = 0; r < own->placement.replicas; r++) {
        const sl_replica *replica = &own->replicas[r];
        sum->rows += atomic_load_explicit(&replica->rows, memory_order_relaxed);
        sum->device_ns += atomic_load_explicit(&replica->device_ns, memory_order_relaxed);
        sum->device_faults += atomic_load_explicit(&replica->device_faults, memory_order_relaxed);
        for (int k = 0; k < SL_BATCH_CLASSES; k++)
            sum->batches[k] += atomic_load_explicit(&replica->batches[k], memory_order_relaxed);
    }
}

void sl_work_bequeath(const sl_lane *finished, sl_lane *const current[], int workers) {
    for (sl_station *heir = current[finished->pipeline]->stations; heir; heir = heir->next)
        sl_work_add(&heir->duty->inherited, finished, heir, workers);
}

void sl_work_carry_over(sl_lane *fresh, const sl_lane *old) {
    for (sl_station *station = fresh->stations; station; station = station->next) {
        const sl_station *before = namesake(old, station);
        if (!before) continue;
        station->duty->inherited = before->duty->inherited;
        station->duty->reported_ns = before->duty->reported_ns;
    }
}

int64_t sl_work_node_ns(const sl_station *station, size_t node) {
    int64_t sum_ns = 0;
    for (int r = 0; r < station->placement.replicas; r++)
        sum_ns += sl_stopwatch_read(station->replicas[r].stopwatch, node);
    return sum_ns;
}
