/* The cores and memory that the process may use, and where stages go on them. */
#pragma once

#include "engine/plan.h"
#include "scheduler/scheduler.h"

typedef struct {
    struct hwloc_topology *topology;
    sl_cores cores;
    /* Worker i's core: neighbours share caches, and cores' second hardware threads come last. */
    int order[SL_MAX_CORES];
    int first_thread[SL_MAX_CORES]; /* the first worker on worker i's physical core */
    int node[SL_MAX_CORES];         /* its NUMA node */
    int workers, numa_nodes;
    bool pinned; /* false under a quota below the cores, which others then share */
    int64_t memory_bytes;
} sl_machine;

/* sl_machine_deinit is due even after a failure. */
sl_code sl_machine_init(sl_machine *machine, const sl_scheduler_settings *settings, sl_status *st);
/* The part of that which lays out the workers: on a machine with only its topology and cores set,
 * and under a quota of that many cores. */
void sl_machine_survey(sl_machine *machine, int64_t quota);
void sl_machine_deinit(sl_machine *machine);
/* Pins the calling thread to that worker's core. */
void sl_machine_pin(const sl_machine *machine, int worker);
/* Moves the whole pages of a block to these NUMA nodes, spread evenly. False if the system refuses,
 * which costs only speed. */
bool sl_machine_bind(const sl_machine *machine, const void *data, size_t bytes,
                     const sl_cores *nodes);

/* The workers that run on these cores; all, if they are not pinned. */
sl_cores sl_machine_workers_on(const sl_machine *machine, const sl_cores *cores);
/* Those of `workers` that share a physical core with any other worker than these. */
sl_cores sl_machine_crowded(const sl_machine *machine, const sl_cores *workers);

/* What is fixed for a stage's life. */
typedef struct {
    int replicas;
    int64_t replica_bytes; /* the working memory that one batch may use */
} sl_placement;

/* Fails if the stage's group names a core that the process may not use. */
sl_code sl_machine_place(const sl_machine *machine, const sl_stage *stage,
                         sl_placement *out_placement, sl_status *st);

/* Half of the working memory is for running batches, and a quarter each for admitted requests and
 * for transports' buffers. */
static inline int64_t sl_machine_queue_bytes(const sl_machine *machine) {
    return machine->memory_bytes / 4;
}
static inline int64_t sl_machine_batch_bytes(const sl_machine *machine) {
    return machine->memory_bytes / 2 / machine->workers;
}
