/* A stage as its replicas share it: its steps, and its weights in the device's memory. */
#pragma once

#include "devices/opencl/context.h"
#include "engine/plan.h"

enum { SL_CL_NO_VALUE = -1 };

/* Kernels count in 32 bits, which GPUs divide much faster, and need some room above. */
enum { SL_CL_MOST_ELEMENTS = 2000000000 };

/* A value that the span uses. */
typedef struct {
    const sl_value *value;
    cl_mem resident; /* a constant that kernels read, or NULL */
    int last_step;   /* that makes or reads it; past the end for an output */
} sl_cl_register;

typedef struct {
    const sl_node *node;
    int *in, *out;               /* registers */
    const struct sl_cl_how *how; /* NULL where the host runs the operator itself */
    void *state;                 /* of that operator */
    cl_mem table;                /* what its bridge keeps on the device, or NULL */
} sl_cl_step;

typedef struct {
    sl_cl_context *context;
    const sl_graph *graph;
    const sl_span *span;
    SL_ARRAY(sl_cl_step) steps; /* without the nodes whose outputs are constants already */
    SL_ARRAY(sl_cl_register) registers;
    int *inputs, *outputs; /* registers, as the span's */
    int widest;            /* the most operands and results of any step */
    unsigned kernels;      /* a bit for each that it may launch */
    sl_region region;
} sl_cl_stage;

/* The functions of an sl_device. */
sl_code sl_cl_stage_build(const sl_device *device, sl_graph *graph, const sl_stage *stage,
                          void **out_built, sl_status *st);
void sl_cl_stage_destroy(void *built);
int64_t sl_cl_stage_arena_bytes(const void *built, sl_symbol_lookup *lookup, void *context);

/* A buffer that kernels only read, with a copy of the data. */
sl_code sl_cl_make_resident(const sl_cl_context *context, const void *data, int64_t bytes,
                            cl_mem *out_memory, sl_status *st);
/* Fails with SL_TOO_LARGE unless kernels can index the tensor and one buffer can hold it. */
sl_code sl_cl_check_size(const sl_cl_context *context, const sl_tensor *tensor, sl_status *st);
