/* How a bridge spells its operator in ONNX. The same spelling serves both kinds of model: for one
 * with open shapes the call holds the plan's symbols, and for a static one a batch's numbers. */
#pragma once

#include "devices/openvino/term.h"
#include "engine/device.h"
#include "nodes/tensor/shapes.h"

/* One node while it is written. No value of its call is empty. */
typedef struct {
    sl_draft *g;
    const sl_call *call;
    const sl_ov_term *in; /* as the call's; parameters are absent here */
    sl_ov_term *out;
    const struct sl_ov_how *how;
    struct sl_ov_writer *writer;
} sl_ov_step;

typedef struct sl_ov_how sl_ov_how;
/* An element-wise operator's result, which needs no shapes. */
typedef sl_ov_term sl_ov_formula(sl_draft *g, const sl_ov_how *how, const sl_attr attr[],
                                 const sl_ov_term in[], int count);

/* A bridge's `how`. */
struct sl_ov_how {
    void (*write)(const sl_ov_step *step);
    /* Optional. A device cannot fail a request, so this looks afterwards, on the host, for what the
     * CPU would have refused. The integer operands after the first have their data. */
    sl_code (*check)(const sl_call *call);
    sl_ov_formula *formula;
    const void *detail;
    int function;
};
#define SL_OV_HOW(...)                                                                             \
    .how = &(const sl_ov_how) { __VA_ARGS__ }

extern const sl_bridge sl_ov_moves[], sl_ov_picks[], sl_ov_elementwise[], sl_ov_reductions[],
    sl_ov_rankings[], sl_ov_layers[], sl_ov_regrouping[];

static inline bool sl_ov_is_parameter(const sl_node *node, int input) {
    return sl_port_at(node->op->inputs, input)->flags & SL_PORT_PARAMETER;
}

/* What every bridge that the device runs declines. */
const char *sl_ov_declines(const sl_device *device, const sl_node *node);
/* The same, for a node that computes with integers whatever its data is. */
const char *sl_ov_declines_counting(const sl_device *device, const sl_node *node);

/* A number that follows from a call's shapes and parameters. */
typedef sl_dim sl_ov_measure(const sl_call *call, int which);
/* The list of `count` of them, from `first` on, in int64. The host supplies with each batch those
 * that are not known yet. */
sl_wire sl_ov_measures(const sl_ov_step *step, sl_ov_measure *measure, int first, int count);
sl_ov_measure sl_ov_input_size, sl_ov_output_size; /* of an axis of the first */
/* x as its type would hold it. The writer does this to every result. */
sl_ov_term sl_ov_rounded(const sl_ov_step *step, sl_ov_term x);
/* x in the shape of the first output. */
sl_ov_term sl_ov_as_output(const sl_ov_step *step, sl_ov_term x);

/* Spellings that bridges share. Wires are floats, and axes are not negative. */
static inline int sl_ov_axis(int64_t axis, int rank) {
    return (int)(axis < 0 ? axis + rank : axis);
}
sl_ov_term sl_ov_transpose(sl_draft *g, sl_ov_term x, const int64_t perm[], int rank);
sl_ov_term sl_ov_concat(sl_draft *g, const sl_ov_term pieces[], int count, int axis, bool stack);
/* Where ONNX's Slice starts or ends, to take that from an axis of `size`. */
sl_dim sl_ov_slice_bound(sl_symbols *symbols, sl_dim size, const sl_cut *cut, bool end);
sl_ov_term sl_ov_slice(sl_draft *g, sl_ov_term x, int axis, sl_wire start, sl_wire end,
                       int64_t step);
sl_wire sl_ov_unary(sl_draft *g, int function, sl_wire x); /* an sl_unary */
sl_wire sl_ov_softmax(sl_draft *g, sl_wire x, int axis, bool log);
sl_wire sl_ov_euclidean_norm(sl_draft *g, sl_wire x, sl_wire axes); /* which it keeps */
/* Over the axes from `axis` on. gain and bias may be 0. */
sl_wire sl_ov_layer_norm(sl_draft *g, sl_wire x, int axis, int rank, double epsilon, sl_wire gain,
                         sl_wire bias);
/* Why an element-wise bridge cannot take these attributes with this type, or NULL. */
const char *sl_ov_formula_declines(const sl_op *op, const sl_attr attr[], sl_dtype dtype);
