/* The device interface: how a stage is built for some hardware and run on it. */
#pragma once

#include "engine/executor.h"

struct sl_stage;
typedef struct sl_device sl_device;

/* One run of a stage. It stays with the device from submit until complete is called. All its
 * tensors are in the host's memory. */
typedef struct sl_batch {
    const sl_tensor *in; /* as the span's inputs; dense or ragged, or absent if optional */
    sl_tensor *out;      /* as its outputs; the submitter releases them. Absent after a failure */
    int threads;         /* cores that the submitting thread may use meanwhile */
    sl_carry *carry;     /* for a stage that runs part by part; else NULL */
    sl_stopwatch *stopwatch; /* where the CPU adds its nodes' times; or NULL */
    sl_tally tally;
    /* Bad data fails as on the CPU, in the same words. SL_UNAVAILABLE says that the device itself
     * failed; its replica must still take the next batch. */
    sl_status status;
    void (*complete)(struct sl_batch *batch); /* from any thread, possibly inside submit */
} sl_batch;

/* What lets an accelerator run one operator. */
typedef struct {
    const sl_op *op;
    /* Of the operator's data: its SL_PORT_T operands, or its first where it has no such port. */
    unsigned types;
    unsigned ids;       /* of the operands that index its data; 0 if it has none */
    const char *limits; /* for the manual: what `declines` refuses, in a few words; or NULL */
    /* Optional. Why it cannot run this node, as static text that follows "NODE stays on the CPU:",
     * or NULL. `device` is a copy of the back end's own, so look only at its fields. Operands have
     * known ranks, and parameters are constants or come from `sizes`. One that is ragged here will
     * be padded, unless its port takes that. */
    const char *(*declines)(const sl_device *device, const sl_node *node);
    /* The back end runs it on the submitting thread, so its operands cannot come from the device.
     */
    bool on_host;
    const void *how; /* the back end's own */
} sl_bridge;

struct sl_device {
    const char *name; /* as --device takes it */
    /* Tables that each end with a zeroed entry, and then NULL. The CPU has none, and runs all.
     * An accelerator's stage may also hold `pad_ragged` and `sizes`, which need no bridge: they
     * belong to their reader, and the back end works them out on the host. */
    const sl_bridge *const *bridges;
    unsigned types;        /* with bridges: those that any operand or result may have */
    void *context;         /* the back end's own */
    const sl_device *host; /* with bridges: runs the nodes that they decline */
    int streams;           /* replicas of a stage whose group sets none; 0 for one per core */
    int64_t batch_tokens;  /* likewise the tokens of a batch; 0 for as on the CPU */
    /* Optional. What it pads a batch's rows or length up to, which then counts towards that limit.
     */
    int64_t (*bucket)(int64_t size);

    /* Immutable state that replicas share. It borrows the graph and the stage, which is complete
     * but for `built`. The CPU may free the data of constants that it alone reads. */
    sl_code (*build)(const sl_device *device, sl_graph *graph, const struct sl_stage *stage,
                     void **out_built, sl_status *st);
    void (*destroy)(void *built);
    /* Optional. Shows the host memory that its runs only read, perhaps some of it twice. */
    void (*each_weight)(const void *built, sl_buffer_visitor *visit, void *context);
    /* Working memory of one replica when the symbols have these values; 0 if it cannot tell. */
    int64_t (*arena_bytes)(const void *built, sl_symbol_lookup *lookup, void *context);
    /* The stage now runs on the CPU. devices/failover.c sets this for every accelerator. */
    bool (*replaced)(const void *built);

    /* A replica runs one batch at a time, in at most limit_bytes. NULL without memory. */
    void *(*replica_create)(const void *built, int64_t limit_bytes);
    /* It may come as soon as the last batch's `complete` has been entered, on another thread. */
    void (*replica_destroy)(void *replica);
    void (*submit)(void *replica, sl_batch *batch);
};

/* NULL if it has none for that operator. */
const sl_bridge *sl_device_bridge(const sl_device *device, const sl_op *op);
/* If not, *out_reason says why. */
bool sl_device_supports(const sl_device *device, const sl_node *node, sl_text *out_reason);
