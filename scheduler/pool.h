/* The workers: one thread per core, for the stations and jobs of all pipelines. */
#pragma once

#include "engine/service.h"
#include "scheduler/station.h"

typedef struct sl_pool sl_pool;

typedef struct {
    const sl_machine *machine;
    void (*job_done)(void *context, sl_job *job); /* on the worker */
    void *context;
} sl_pool_settings;

/* It borrows all that the settings point to. */
sl_code sl_pool_create(const sl_pool_settings *settings, sl_pool **out_pool, sl_status *st);
/* Stops the workers, who must have nothing left to do. Accepts NULL. */
void sl_pool_destroy(sl_pool *pool);

/* On the loop. Replaces the stations: those of one lane in order, then the next one's. False, with
 * nothing changed, without memory. Workers may go on looking at the earlier ones. */
bool sl_pool_set_stations(sl_pool *pool, sl_station *const stations[], size_t count);
/* On the loop. True once none does any more; ask again until then. */
bool sl_pool_settled(sl_pool *pool);

/* On the loop. Sets each worker's crew, by its leader, and which workers take jobs. */
void sl_pool_organise(sl_pool *pool, const int leaders[], const sl_cores *for_jobs);

/* Any thread may call these. */
void sl_pool_wake(sl_pool *pool, sl_station *station);   /* a worker for it, if it is ready */
int64_t sl_pool_busy_ns(const sl_pool *pool, int index); /* of one worker */
bool sl_pool_offer(sl_pool *pool, sl_job *job);          /* false while too many jobs wait */
