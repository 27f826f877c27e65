/* The lanes of a process: each pipeline's current one, and those that reloads have replaced and
 * that still have requests or streams. Every function is called on the loop. */
#pragma once

#include "scheduler/admission.h"
#include "scheduler/balance.h"

typedef SL_ARRAY(sl_lane *) sl_lanes;

typedef struct {
    const sl_machine *machine;
    sl_inbox *inbox;
    sl_balancer *balancer;
    size_t pipelines;
    sl_lanes lanes;          /* the pipelines' current ones in order, then the old ones */
    sl_stations stations;    /* of those */
    sl_lanes leaving;        /* finished, but a worker may still look at their stations */
    sl_counters *past;       /* for each pipeline, of its lanes that have finished */
    sl_latencies *latencies; /* for each pipeline */
} sl_lineup;

/* The caller has set the first four fields, and zeroed the rest. Gives each plan a lane, and
 * the pool their stations. Any earlier lanes become old, and their streams are due to be reset at
 * due_ns. A failure changes nothing. */
sl_code sl_lineup_switch(sl_lineup *lineup, sl_plan *const plans[], int64_t due_ns, sl_status *st);
/* Once the pool has stopped and no stream is left. */
void sl_lineup_deinit(sl_lineup *lineup);

static inline sl_lane *sl_lineup_lane_of(const sl_lineup *lineup, const sl_plan *plan) {
    sl_lane **lane = lineup->lanes.items;
    while ((*lane)->plan != plan) lane++;
    return *lane;
}
static inline bool sl_lineup_has_old(const sl_lineup *lineup) {
    return lineup->lanes.count > lineup->pipelines || lineup->leaving.count > 0;
}
/* As the service's `old_plan`. */
sl_plan *sl_lineup_old_plan(const sl_lineup *lineup, const sl_stream_table *streams,
                            const sl_client *client, sl_string name, sl_string key);
/* Over all the lanes that the pipeline has had. */
sl_counters sl_lineup_counters(const sl_lineup *lineup, size_t pipeline);
/* Likewise, for a stage of its current lane. */
sl_stage_work sl_lineup_stage_work(const sl_lineup *lineup, size_t pipeline, size_t stage);

/* Resets the streams of old lanes that are overdue, and returns how many. */
size_t sl_lineup_reset_overdue(sl_lineup *lineup, sl_admission *admission, int64_t now_ns);
/* Takes the old lanes that have finished from the pool. True if it gives the caller some that no
 * worker sees any more. */
bool sl_lineup_retire(sl_lineup *lineup, sl_lanes *out_lanes);
void sl_lanes_destroy(sl_lanes *lanes); /* on any thread */
