/* Measures the stations' loads, and keeps their placement in step. Every function is called on the
 * loop, with all of the pool's stations. */
#pragma once

#include "scheduler/pool.h"

typedef SL_ARRAY(sl_station *) sl_stations;

typedef struct {
    const sl_machine *machine;
    sl_service *service;
    sl_pool *pool;
    int team;
    int64_t measured_ns;

    sl_job move;          /* of one stage's weights to its NUMA nodes */
    sl_plan *moving_plan; /* NULL while that job is not open */
    const sl_stage *moving;
    sl_cores moving_to;
    bool move_failed; /* that job's */
    bool refused;     /* the system does not let us move memory, so we no longer try */
} sl_balancer;

/* Places the stations by their last demands. False, with nothing changed, without memory. */
bool sl_balancer_place(sl_balancer *balancer, const sl_stations *stations);
/* Begins to measure, after a time without ticks. */
void sl_balancer_resume(sl_balancer *balancer, const sl_stations *stations, int64_t now_ns);
/* Measures since the last tick, and places them anew. False if no worker was busy meanwhile. */
bool sl_balancer_tick(sl_balancer *balancer, const sl_stations *stations, int64_t now_ns);

sl_stage_load sl_balancer_describe(const sl_balancer *balancer, const sl_station *station);
