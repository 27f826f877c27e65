/* What a pipeline has done. At all times accepted = answered + failed + dropped + in_flight. */
#pragma once

#include "engine/units.h"

typedef struct {
    uint64_t accepted, answered;
    uint64_t failed;  /* wrong input, or an error while running */
    uint64_t dropped; /* overloaded, expired, displaced or abandoned */
    uint64_t in_flight;
    uint64_t rows;                  /* of answered requests */
    uint64_t batches;               /* run by the last stage */
    uint64_t tokens;                /* made by tokenizers */
    uint64_t truncated;             /* texts cut to the model's length */
    uint64_t streams;               /* that hold state now */
    uint64_t reloads;               /* that succeeded */
    uint64_t old_plans;             /* that those replaced, and that are still in use */
    uint64_t errors[SL_WIRE_CODES]; /* the failed and the dropped, by their code on the wire */
    uint64_t computing_ns; /* the part of answered requests' latency that they spent in batches */
} sl_counters;

/* How busy a stage is, and where it runs. */
typedef struct {
    double load;               /* the cores that it has lately kept busy */
    int64_t busy_ns;           /* summed over cores, since its plan was loaded */
    const char *placed;        /* how its cores were chosen */
    double share;              /* the cores that it is due */
    sl_cores cores;            /* that serve it before they help others */
    sl_cores numa_nodes;       /* that its weights were moved to */
    int64_t waiting, capacity; /* parts, of the ring before it */
    sl_cores workers;          /* that may run it, by their numbers */
    int replicas;
    uint64_t rows; /* that it has run since its plan was loaded */
} sl_stage_load;

typedef struct {
    int core;        /* that it is pinned to, or -1 */
    int64_t busy_ns; /* in batches, teams and jobs */
} sl_worker_load;

/* Class k holds the batches of up to 2^k rows that no earlier one holds; the last has no bound. */
enum { SL_BATCH_CLASSES = 14 };

/* What a stage has done, in all the plans that have had a stage of its name. */
typedef struct {
    int64_t busy_ns; /* summed over cores, the loop's included */
    uint64_t rows;
    uint64_t batches[SL_BATCH_CLASSES]; /* that succeeded */
    uint64_t device_ns;     /* that batches spent with an accelerator, summed over its streams */
    uint64_t device_faults; /* batches that the accelerator itself failed */
} sl_stage_work;
