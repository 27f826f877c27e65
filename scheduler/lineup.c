#include "scheduler/lineup.h"

#include <string.h>

#include "engine/alloc.h"
#include "scheduler/work.h"

void sl_lanes_destroy(sl_lanes *lanes) {
    SL_EACH (lane, *lanes) {
        if (*lane) sl_lane_deinit(*lane);
        sl_free(*lane);
    }
    sl_free(lanes->items);
    *lanes = (sl_lanes){0};
}

void sl_lineup_deinit(sl_lineup *lineup) {
    sl_lanes_destroy(&lineup->lanes);
    sl_lanes_destroy(&lineup->leaving);
    sl_free(lineup->past);
    sl_free(lineup->latencies);
    sl_free(lineup->stations.items);
    *lineup = (sl_lineup){0};
}

static const char *name_of(const sl_lane *lane) { return lane->plan->graph->name; }

/* Takes `lanes` if it succeeds. */
static sl_code adopt(sl_lineup *lineup, sl_lanes lanes, sl_status *st) {
    sl_stations stations = {0};
    bool listed = true;
    SL_EACH (lane, lanes) {
        for (sl_station *station = (*lane)->stations; station; station = station->next)
            listed = listed && sl_array_push(&stations, station);
    }
    if (!listed || !sl_balancer_place(lineup->balancer, &stations) ||
        !sl_pool_set_stations(lineup->inbox->pool, stations.items, stations.count)) {
        sl_free(stations.items);
        return sl_no_memory(st);
    }
    sl_free(lineup->stations.items);
    lineup->stations = stations;
    sl_free(lineup->lanes.items);
    lineup->lanes = lanes;
    return SL_OK;
}

/* The pipeline that has this plan's name now, or lineup->pipelines. */
static size_t namesake(const sl_lineup *lineup, const sl_plan *plan) {
    for (size_t i = 0; i < SL_MIN(lineup->pipelines, lineup->lanes.count); i++)
        if (strcmp(name_of(lineup->lanes.items[i]), plan->graph->name) == 0) return i;
    return lineup->pipelines;
}

static sl_code open_lane(const sl_lineup *lineup, sl_plan *plan, size_t target, size_t pipeline,
                         sl_lane *out_lanes[], sl_status *st) {
    sl_lane *lane = out_lanes[pipeline] = sl_calloc(1, sizeof *lane);
    if (!lane) return sl_no_memory(st);
    lane->pipeline = pipeline;
    lane->target = target;
    lane->latencies = &lineup->latencies[pipeline];
    /* Clients know a lane by its address, which may be a freed one's, and remember their turns. */
    SL_EACH (earlier, lineup->lanes)
        lane->course.turn = SL_MAX(lane->course.turn, (*earlier)->course.turn);
    if (sl_lane_init(lane, plan, lineup->machine, lineup->inbox, st) == SL_OK) return SL_OK;
    return sl_context(st, "pipeline '%s'", plan->graph->name);
}

/* The pipeline that a plan with a new name continues: its target's, if no other has taken that. */
static size_t vacancy(const sl_lineup *lineup, size_t target, sl_lane *const taken[]) {
    size_t found = lineup->pipelines;
    for (size_t i = lineup->pipelines; i-- > 0;) {
        if (taken[i]) continue;
        found = i;
        if (lineup->lanes.count && lineup->lanes.items[i]->target == target) break;
    }
    return found;
}

static bool has_lane(const sl_lineup *lineup, sl_lane *const lanes[], size_t target) {
    for (size_t i = 0; i < lineup->pipelines; i++)
        if (lanes[i] && lanes[i]->target == target) return true;
    return false;
}

static sl_code open_lanes(const sl_lineup *lineup, sl_plan *const plans[], sl_lane *out_lanes[],
                          sl_status *st) {
    for (size_t i = 0; i < lineup->pipelines; i++) {
        size_t pipeline = namesake(lineup, plans[i]);
        if (pipeline < lineup->pipelines && !out_lanes[pipeline])
            SL_TRY(open_lane(lineup, plans[i], i, pipeline, out_lanes, st));
    }
    for (size_t i = 0; i < lineup->pipelines; i++)
        if (!has_lane(lineup, out_lanes, i))
            SL_TRY(open_lane(lineup, plans[i], i, vacancy(lineup, i, out_lanes), out_lanes, st));
    return SL_OK;
}

sl_code sl_lineup_switch(sl_lineup *lineup, sl_plan *const plans[], int64_t due_ns, sl_status *st) {
    const size_t fresh = lineup->pipelines, all = fresh + lineup->lanes.count;
    if (!lineup->past) lineup->past = sl_calloc(fresh, sizeof(sl_counters));
    if (!lineup->latencies) lineup->latencies = sl_calloc(fresh, sizeof(sl_latencies));
    sl_lanes lanes = {sl_calloc(all, sizeof(sl_lane *)), all, all};
    if (!lineup->past || !lineup->latencies || !lanes.items) {
        sl_free(lanes.items);
        return sl_no_memory(st);
    }
    for (size_t i = fresh; i < all; i++) lanes.items[i] = lineup->lanes.items[i - fresh];
    if (open_lanes(lineup, plans, lanes.items, st) != SL_OK || adopt(lineup, lanes, st) != SL_OK) {
        lanes.count = fresh;
        sl_lanes_destroy(&lanes);
        return st->code;
    }
    for (size_t i = fresh; i < SL_MIN(all, 2 * fresh); i++) {
        lanes.items[i]->streams_due_ns = due_ns;
        lineup->past[i - fresh].reloads++;
        sl_work_carry_over(lanes.items[i - fresh], lanes.items[i]);
    }
    return SL_OK;
}

sl_plan *sl_lineup_old_plan(const sl_lineup *lineup, const sl_stream_table *streams,
                            const sl_client *client, sl_string name, sl_string key) {
    sl_lane *const *lanes = lineup->lanes.items;
    for (size_t i = lineup->pipelines; i < lineup->lanes.count; i++) {
        bool meant = name.size == 0 ? lineup->pipelines == 1
                                    : sl_string_is(name, name_of(lanes[i])) ||
                                          sl_string_is(name, name_of(lanes[lanes[i]->pipeline]));
        if (meant && sl_stream_runs_in(streams, lanes[i], client, key)) return lanes[i]->plan;
    }
    return NULL;
}

static void add_counters(sl_counters *sum, const sl_lane *lane) {
    const sl_counters *more = &lane->counters;
    sum->accepted += more->accepted;
    sum->answered += more->answered;
    sum->failed += more->failed;
    sum->dropped += more->dropped;
    sum->in_flight += more->in_flight;
    sum->rows += more->rows;
    sum->streams += more->streams;
    sum->computing_ns += more->computing_ns;
    for (int code = 0; code < SL_WIRE_CODES; code++) sum->errors[code] += more->errors[code];
    sum->batches += atomic_load(&lane->course.batches);
    sum->tokens += atomic_load(&lane->course.tokens);
    sum->truncated += atomic_load(&lane->course.truncated);
}

sl_counters sl_lineup_counters(const sl_lineup *lineup, size_t pipeline) {
    sl_counters sum = lineup->past[pipeline];
    SL_EACH (lane, lineup->lanes) {
        if ((*lane)->pipeline != pipeline) continue;
        add_counters(&sum, *lane);
        sum.old_plans += *lane != lineup->lanes.items[pipeline];
    }
    SL_EACH (lane, lineup->leaving) sum.old_plans += (*lane)->pipeline == pipeline;
    return sum;
}

sl_stage_work sl_lineup_stage_work(const sl_lineup *lineup, size_t pipeline, size_t stage) {
    const sl_station *station = &lineup->lanes.items[pipeline]->stations[stage];
    sl_duty *duty = station->duty;
    sl_stage_work sum = duty->inherited;
    SL_EACH (lane, lineup->lanes) {
        if ((*lane)->pipeline == pipeline)
            sl_work_add(&sum, *lane, station, lineup->machine->workers);
    }
    /* A meter that is read as its batch ends runs a little ahead. */
    sum.busy_ns = duty->reported_ns = SL_MAX(sum.busy_ns, duty->reported_ns);
    return sum;
}

size_t sl_lineup_reset_overdue(sl_lineup *lineup, sl_admission *admission, int64_t now_ns) {
    size_t count = 0;
    for (size_t i = lineup->pipelines; i < lineup->lanes.count; i++) {
        const sl_lane *lane = lineup->lanes.items[i];
        if (lane->counters.streams > 0 && now_ns >= lane->streams_due_ns)
            count += sl_stream_table_outdate(&admission->streams, lane, &admission->open);
    }
    return count;
}

/* Requests hold the plan from their creation until they have landed. */
static bool has_finished(const sl_lane *lane) {
    return lane->counters.streams == 0 && atomic_load(&lane->plan->references) == 1;
}

/* Without memory they stay, until the next try. */
static void withdraw_finished(sl_lineup *lineup) {
    sl_status st;
    sl_lanes staying = {0}, *leaving = &lineup->leaving;
    bool listed = true;
    for (size_t i = 0; i < lineup->lanes.count; i++) {
        sl_lane *lane = lineup->lanes.items[i];
        sl_lanes *list = i >= lineup->pipelines && has_finished(lane) ? leaving : &staying;
        listed = listed && sl_array_push(list, lane);
    }
    if (!listed || leaving->count == 0 || adopt(lineup, staying, &st) != SL_OK) {
        leaving->count = 0;
        sl_free(staying.items);
    }
    SL_EACH (lane, *leaving) {
        add_counters(&lineup->past[(*lane)->pipeline], *lane);
        sl_work_bequeath(*lane, lineup->lanes.items, lineup->machine->workers);
    }
}

bool sl_lineup_retire(sl_lineup *lineup, sl_lanes *out_lanes) {
    if (lineup->leaving.count == 0) withdraw_finished(lineup);
    if (!sl_pool_settled(lineup->inbox->pool) || lineup->leaving.count == 0) return false;
    *out_lanes = lineup->leaving;
    lineup->leaving = (sl_lanes){0};
    return true;
}
