/* The element-wise operator on one of regroup's pieces. It is the operator's own run on a block, so
 * it rounds and fails exactly as its node does, on every type. */
#include <string.h>

#include "nodes/math/elementwise.h"
#include "nodes/math/ops.h"
#include "nodes/nn/ops.h"
#include "nodes/tensor/common.h"
#include "nodes/tensor/regroup.h"

/* Operators are numbered from 1, through the families in turn. */
static const sl_op *const *const families[] = {sl_math_ops, sl_nn_ops};
enum { FAMILIES = SL_COUNT_OF(families) };

static int64_t number_of(const sl_op *op) {
    for (int family = 0; family < FAMILIES; family++)
        for (int64_t i = 0; families[family][i]; i++)
            if (families[family][i] == op) return 1 + i * FAMILIES + family;
    return 0;
}

static const sl_op *numbered(int64_t number) {
    return families[(number - 1) % FAMILIES][(number - 1) / FAMILIES];
}

bool sl_piece_step_init(sl_piece_step *step, const sl_node *node) {
    int attributes = sl_attribute_count(node->op->attributes);
    if (node->op->run != sl_elementwise_run || node->in_count > SL_PIECE_OPERANDS ||
        attributes > SL_PIECE_ATTRIBUTES)
        return false;
    *step = (sl_piece_step){.op = number_of(node->op), .operand_count = node->in_count};
    for (int i = 0; i < attributes; i++) {
        const sl_attr *attr = &node->attr[i];
        if (attr->text || attr->integers || attr->tensor) return false;
        step->attributes[i].given = attr->given;
        step->attributes[i].integer = attr->integer;
        memcpy(&step->attributes[i].real_bits, &attr->real, sizeof attr->real);
    }
    return step->op != 0;
}

const sl_op *sl_piece_step_op(const sl_piece_step *step, sl_attr out_attr[SL_PIECE_ATTRIBUTES]) {
    for (int i = 0; i < SL_PIECE_ATTRIBUTES; i++) {
        out_attr[i] = (sl_attr){step->attributes[i].given != 0, step->attributes[i].integer};
        memcpy(&out_attr[i].real, &step->attributes[i].real_bits, sizeof out_attr[i].real);
    }
    return numbered(step->op);
}

sl_code sl_piece_step_run(const sl_piece_step *step, const sl_call *call, sl_tensor *y,
                          const sl_tensor *x, int64_t column, sl_status *st) {
    sl_attr attr[SL_PIECE_ATTRIBUTES];
    const sl_tensor *in[SL_PIECE_OPERANDS] = {NULL};
    sl_tensor constants[SL_PIECE_OPERANDS];
    for (int i = 0; i < step->operand_count; i++) {
        if (step->operands[i] == 0) in[i] = x;
        if (step->operands[i] <= 0) continue;
        const sl_tensor *whole = call->in[step->operands[i]];
        bool row = sl_tensor_count(whole) > 1;
        constants[i] = sl_tensor_shaped(whole->dtype, row, &x->shape[row ? x->rank - 1 : 0]);
        sl_tensor_attach(&constants[i], sl_element_at(whole, row ? column : 0));
        in[i] = &constants[i];
    }
    sl_node node = {.op = sl_piece_step_op(step, attr), .attr = attr};
    return node.op->run(&(sl_call){.node = &node,
                                   .attr = attr,
                                   .in = in,
                                   .out = &y,
                                   .in_count = (int)step->operand_count,
                                   .out_count = 1,
                                   .st = st,
                                   .threads = 1});
}
