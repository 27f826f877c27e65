/* The device interface: how a stage is built for some hardware and run on it. */
#pragma once

#include "engine/executor.h"

/* One run of a stage. It stays with the device from submit until complete is called. */
typedef struct sl_batch {
    const sl_tensor *in; /* as the span's inputs */
    sl_tensor *out;      /* as its outputs; the submitter releases them. Absent after a failure */
    int threads;         /* cores that the submitting thread may use meanwhile */
    sl_carry *carry;     /* for a stage that runs part by part; else NULL */
    sl_tally tally;
    sl_status status;
    void (*complete)(struct sl_batch *batch); /* from any thread, possibly inside submit */
} sl_batch;

typedef struct sl_device {
    const char *name;
    bool (*supports)(const sl_node *node);

    /* Immutable state that replicas share. It borrows the graph and the span, and may free the data
     * of constants that it alone reads. */
    sl_code (*build)(sl_graph *graph, const sl_span *span, void **out_built, sl_status *st);
    void (*destroy)(void *built);
    /* Optional. Shows the host memory that its runs only read, perhaps some of it twice. */
    void (*each_weight)(const void *built, sl_buffer_visitor *visit, void *context);
    /* Working memory of one replica when the symbols have these values. */
    int64_t (*arena_bytes)(const void *built, sl_symbol_lookup *lookup, void *context);

    /* A replica runs one batch at a time, in at most limit_bytes. NULL without memory. */
    void *(*replica_create)(const void *built, int64_t limit_bytes);
    void (*replica_destroy)(void *replica);
    void (*submit)(void *replica, sl_batch *batch);
} sl_device;
