/* `recurrence` is the loop over time in lstm, gru and rnn. It has their operands, but no w: its x
 * is the product that they make ahead of the loop, with w's bias, as [time, batch, directions *
 * gates * hidden]. Its y is [time, batch, directions, hidden], so that all outputs have the batch
 * on one axis. With `layout`, that is the first axis of x, y and the states. */
#pragma once

#include "engine/op.h"
#include "kernels/nn/gemm.h"

enum {
    SL_RNN_X,
    SL_RNN_W,
    SL_RNN_R,
    SL_RNN_BIAS,
    SL_RNN_LENGTHS,
    SL_RNN_H,
    SL_RNN_C,
    SL_RNN_PEEPHOLES,
    SL_RNN_PORTS
};
enum { SL_RNN_Y, SL_RNN_LAST_H, SL_RNN_LAST_C };
/* The layers' attributes start with the same four. `variant` is lstm's input_forget or gru's
 * linear_before_reset, and `functions` holds SL_RNN_FUNCTIONS sl_gate_functions for each direction.
 */
enum {
    SL_RNN_DIRECTION,
    SL_RNN_LAYOUT,
    SL_RNN_HIDDEN,
    SL_RNN_CLIP,
    SL_RNN_GATES,
    SL_RNN_VARIANT,
    SL_RNN_FUNCTION_LIST
};
enum { SL_RNN_FORWARD, SL_RNN_REVERSE, SL_RNN_BOTH };
/* The number of gates tells the cell. */
enum { SL_PLAIN_GATES = 1, SL_GRU_GATES = 3, SL_LSTM_GATES = 4 };
enum { SL_RNN_FUNCTIONS = 3, SL_MOST_DIRECTIONS = 2 };

#define SL_RNN_ATTRIBUTES                                                                          \
    {"direction", SL_ATTR_CHOICE, "Which way through time.", .choices = sl_rnn_directions},        \
        {"layout", SL_ATTR_INTEGER, "0 for [time, batch, ...], 1 for [batch, time, ...]."},        \
        {"hidden_size", SL_ATTR_INTEGER, "The size of the state; that of r if left out."}, {       \
        "clip", SL_ATTR_REAL, "If given, bounds what enters each gate's activation."               \
    }
extern const char *const sl_rnn_directions[];

static inline int sl_rnn_direction_count(const sl_attr attr[]) {
    return attr[SL_RNN_DIRECTION].integer == SL_RNN_BOTH ? 2 : 1;
}

/* Checks the shapes of a layer's operands, or of the loop's, as far as they are known. */
sl_code sl_rnn_check(const sl_call *call, int gates);

/* The state: a constant r, packed. A GRU's last gate is a matrix of its own. */
typedef struct {
    sl_gemm_weights *parts[SL_MOST_DIRECTIONS][2];
} sl_rnn_weights;

/* How many gates the first of those holds. */
static inline int64_t sl_rnn_first_gates(int64_t gates) {
    return gates == SL_GRU_GATES ? 2 : gates;
}

size_t sl_recurrence_scratch_bytes(const sl_call *call);
sl_code sl_recurrence_run(sl_call *call);
