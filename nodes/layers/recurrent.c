/* lstm, gru and rnn: one product of all steps' inputs, and then the loop over time. */
#include <inttypes.h>
#include <string.h>

#include "engine/infer.h"
#include "nodes/layers/activations.h"
#include "nodes/layers/ops.h"
#include "nodes/layers/recurrence.h"
#include "nodes/layers/terms.h"
#include "nodes/math/ops.h"
#include "nodes/nn/ops.h"
#include "nodes/tensor/ops.h"

enum { ACTIVATIONS = SL_RNN_CLIP + 1, ALPHAS, BETAS, VARIANT };

typedef struct {
    int gates, function_count;
    const char *functions[SL_RNN_FUNCTIONS]; /* the usual ones */
} cell;

static sl_code check(const sl_graph *graph, const sl_node *node, sl_status *st) {
    const sl_attr *attr = node->attr;
    if (attr[SL_RNN_LAYOUT].integer != 0 && attr[SL_RNN_LAYOUT].integer != 1)
        return sl_fail(st, SL_INVALID_INPUT, "layout is %" PRId64 "; expected 0 or 1",
                       attr[SL_RNN_LAYOUT].integer);
    if (attr[SL_RNN_HIDDEN].given && attr[SL_RNN_HIDDEN].integer < 1)
        return sl_fail(st, SL_INVALID_INPUT, "hidden_size is %" PRId64 "; expected at least 1",
                       attr[SL_RNN_HIDDEN].integer);
    if (attr[SL_RNN_CLIP].given && !(attr[SL_RNN_CLIP].real > 0))
        return sl_fail(st, SL_INVALID_INPUT, "clip is %g; expected more than 0",
                       attr[SL_RNN_CLIP].real);
    for (int i = ACTIVATIONS; i <= BETAS; i++)
        if (attr[i].tensor &&
            !sl_dtype_in(attr[i].tensor->dtype, i == ACTIVATIONS ? SL_TEXTS : SL_NUMBERS))
            return sl_fail(st, SL_INVALID_INPUT, "%s must be a list of %s",
                           node->op->attributes[i].name, i == ACTIVATIONS ? "names" : "numbers");
    sl_call call;
    SL_TRY(sl_planned_call_init(&call, graph, node, st));
    const sl_code code = sl_rnn_check(&call, ((const cell *)node->op->detail)->gates);
    sl_planned_call_deinit(&call);
    return code;
}

/* One direction's list serves both. A list for two on one direction is rnn's default in ONNX. */
static sl_code read_functions(const sl_node *node, sl_gate_function out[][SL_RNN_FUNCTIONS],
                              sl_status *st) {
    const cell *kind = node->op->detail;
    const sl_tensor *names = node->attr[ACTIVATIONS].tensor;
    const sl_tensor *const lists[] = {node->attr[ALPHAS].tensor, node->attr[BETAS].tensor};
    const int64_t each = kind->function_count, count = names ? sl_tensor_count(names) : each;
    if (count != each && count != 2 * each)
        return sl_fail(st, SL_INVALID_INPUT,
                       "there are %" PRId64 " activations; expected %" PRId64 " for each direction",
                       count, each);
    int64_t used[2] = {0};
    for (int64_t i = 0; i < count; i++) {
        const sl_string name = names ? ((const sl_string *)names->data)[i]
                                     : (sl_string){kind->functions[i], strlen(kind->functions[i])};
        SL_TRY(sl_gate_function_read(name, lists, used, &out[i / each][i % each], st));
    }
    if (count == each) memcpy(out[1], out[0], sizeof out[0]);
    return SL_OK;
}

/* x w^T plus the first half of each direction's bias. */
static sl_value *project(sl_formula *f, sl_value *x, sl_value *w, sl_value *bias) {
    w = sl_formula_add(f, "w", &sl_op_flatten, SL_OF(w), SL_SET({"axis", {.integer = 2}}));
    w = sl_term_transpose(f, "w", w, (int64_t[]){1, 0}, 2);
    x = sl_term_pair(f, "inputs", &sl_op_matmul, x, w);
    if (!bias) return x;
    bias = sl_term_pair(f, "b", &sl_op_reshape, bias,
                        sl_formula_integers(f, (int64_t[]){0, 2, -1}, 3));
    sl_value *first = sl_formula_integers(f, (int64_t[]){0}, -1);
    bias =
        sl_formula_add(f, "b", &sl_op_gather, SL_OF(bias, first), SL_SET({"axis", {.integer = 1}}));
    bias = sl_term_pair(f, "b", &sl_op_reshape, bias, sl_term_number(f, -1));
    return sl_term_pair(f, "biased", &sl_op_add, x, bias);
}

static const sl_node *add_loop(sl_formula *f, sl_value *const in[], sl_gate_function *functions) {
    const sl_node *node = f->node;
    const int gates = ((const cell *)node->op->detail)->gates;
    sl_tensor list =
        sl_tensor_shaped(SL_F64, 3, (sl_dim[]){SL_MOST_DIRECTIONS, SL_RNN_FUNCTIONS, 3});
    sl_tensor_attach(&list, functions);
    sl_setting settings[SL_RNN_FUNCTION_LIST + 2] = {
        {"gates", {.integer = gates}},
        {"variant", {.integer = gates != SL_PLAIN_GATES && node->attr[VARIANT].integer}},
        {"functions", {.tensor = &list}},
    };
    for (int i = 0, count = 3; i <= SL_RNN_CLIP; i++)
        if (node->attr[i].given)
            settings[count++] = (sl_setting){node->op->attributes[i].name, node->attr[i]};
    const sl_value *y = sl_formula_add(f, NULL, &sl_op_recurrence, in, SL_RNN_PORTS, settings);
    return y ? y->producer : NULL;
}

static sl_code lower(sl_graph *graph, sl_node *node, sl_status *st) {
    sl_gate_function functions[SL_MOST_DIRECTIONS][SL_RNN_FUNCTIONS] = {0};
    SL_TRY(check(graph, node, st));
    SL_TRY(read_functions(node, functions, st));
    sl_formula formula = sl_formula_begin(graph, node, st), *f = &formula;
    const sl_dtype given = node->in[SL_RNN_X]->tensor.dtype;
    sl_value *in[SL_RNN_PORTS] = {0};
    for (int i = 0; i < node->in_count; i++)
        in[i] = i == SL_RNN_LENGTHS ? node->in[i]
                                    : sl_term_cast(f, node->op->inputs[i].name, node->in[i],
                                                   sl_working_type(given));
    in[SL_RNN_X] = project(f, in[SL_RNN_X], in[SL_RNN_W], in[SL_RNN_BIAS]);
    in[SL_RNN_W] = NULL;
    const sl_node *loop = add_loop(f, in, functions[0]);
    for (int i = 0; loop && i < node->out_count; i++)
        node->out[i] = sl_term_cast(f, node->op->outputs[i].name, loop->out[i], given);
    if (!node->attr[SL_RNN_LAYOUT].integer)
        node->out[SL_RNN_Y] =
            sl_term_transpose(f, "y", node->out[SL_RNN_Y], (int64_t[]){0, 2, 1, 3}, 4);
    return st->code;
}

#define REQUIRED(name)                                                                             \
    { name, SL_FLOATS, SL_PORT_T }
#define OPTIONAL(name)                                                                             \
    { name, SL_FLOATS, SL_PORT_T | SL_PORT_OPTIONAL }
#define INPUTS                                                                                     \
    REQUIRED("x"), REQUIRED("w"), REQUIRED("r"), OPTIONAL("b"),                                    \
        {"sequence_lens", SL_INDICES, SL_PORT_OPTIONAL}, OPTIONAL("initial_h")
#define ATTRIBUTES                                                                                 \
    SL_RNN_ATTRIBUTES,                                                                             \
        {"activations", SL_ATTR_TENSOR, "Their names, for one direction or for each."},            \
        {"activation_alpha", SL_ATTR_TENSOR, "A number for each activation that has an alpha."}, { \
        "activation_beta", SL_ATTR_TENSOR, "The same for beta."                                    \
    }

static const sl_port inputs[] = {INPUTS, {0}};
static const sl_port outputs[] = {REQUIRED("y"), REQUIRED("y_h"), {0}};

const sl_op sl_op_lstm = {
    .name = "lstm",
    .summary = "A layer of long short-term memory; its gates are input, output, forget and cell.",
    .onnx = "LSTM",
    .inputs = (const sl_port[]){INPUTS, OPTIONAL("initial_c"), OPTIONAL("p"), {0}},
    .outputs = (const sl_port[]){REQUIRED("y"), REQUIRED("y_h"), REQUIRED("y_c"), {0}},
    .attributes =
        (const sl_attribute[]){
            ATTRIBUTES,
            {"input_forget", SL_ATTR_BOOL, "The forget gate is 1 less the input gate."},
            {0},
        },
    .detail = &(const cell){SL_LSTM_GATES, 3, {"sigmoid", "tanh", "tanh"}},
    .lower = lower,
};

const sl_op sl_op_gru = {
    .name = "gru",
    .summary = "A layer of gated recurrent units; its gates are update, reset and hidden.",
    .onnx = "GRU",
    .inputs = inputs,
    .outputs = outputs,
    .attributes =
        (const sl_attribute[]){
            ATTRIBUTES,
            {"linear_before_reset", SL_ATTR_BOOL,
             "The reset gate follows the product, as in PyTorch."},
            {0},
        },
    .detail = &(const cell){SL_GRU_GATES, 2, {"sigmoid", "tanh"}},
    .lower = lower,
};

const sl_op sl_op_rnn = {
    .name = "rnn",
    .summary = "A plain recurrent layer: h = tanh(x w^T + h r^T + b).",
    .onnx = "RNN",
    .inputs = inputs,
    .outputs = outputs,
    .attributes = (const sl_attribute[]){ATTRIBUTES, {0}},
    .detail = &(const cell){SL_PLAIN_GATES, 1, {"tanh"}},
    .lower = lower,
};
