/* The cores and memory that the process may use, and where stages go on them. */
#pragma once

#include "engine/plan.h"
#include "scheduler/scheduler.h"

typedef struct {
    struct hwloc_topology *topology;
    sl_cores cores;
    /* Worker i's core: neighbours share caches, and cores' second hardware threads come last. */
    int order[SL_MAX_CORES];
    int workers;
    bool pinned; /* false under a quota below the cores, which others then share */
    int64_t memory_bytes;
} sl_machine;

/* sl_machine_deinit is due even after a failure. */
sl_code sl_machine_init(sl_machine *machine, const sl_scheduler_settings *settings, sl_status *st);
void sl_machine_deinit(sl_machine *machine);
/* Pins the calling thread to that worker's core. */
void sl_machine_pin(const sl_machine *machine, int worker);

typedef struct {
    sl_cores cores;
    sl_cores workers; /* their numbers */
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
