/* The inside of a program, which program.c builds and frame.c runs. */
#pragma once

#include "engine/executor.h"

enum { SL_NO_REGISTER = -1, SL_ON_HEAP = -1 };

/* A value that the span uses. A frame has one tensor for each. */
typedef struct {
    const sl_value *value;
    bool computed;   /* by a step; the others are inputs and constants */
    bool leaves;     /* it, or a view of all of it, is one of the span's outputs */
    bool may_stride; /* every reader takes any strides */
    int last_step;   /* that reads it, or a view of it */
    int slot;        /* of the arena, or SL_ON_HEAP */
} sl_register;

typedef struct {
    const sl_node *node;
    int *in, *out; /* registers */
    bool folded;   /* its outputs are constants already */
    void *state;
    uint32_t absorbed;
} sl_step;

struct sl_program {
    const sl_graph *graph;
    const sl_span *span;
    sl_step *steps; /* as the span's nodes */
    SL_ARRAY(sl_register) registers;
    int *inputs, *outputs; /* registers, as the span's */
    int slot_count;
    int widest; /* the most operands and results of any step */
    sl_region region;
};
