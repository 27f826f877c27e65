/* A node whose output is its input: a cast to the same type, a reshape to the same shape. */
#include "fusion/match.h"
#include "nodes/math/ops.h"
#include "nodes/tensor/ops.h"

static bool pattern(sl_match *m) {
    const sl_tensor *x = &m->first->tensor;
    return x->dtype == m->root->out[0]->tensor.dtype && x->layout != SL_RAGGED &&
           !m->first->symbolic && sl_match_keeps_shape(m, m->first);
}

static sl_code rewrite(sl_match *m) { return sl_match_bypass(m, m->first); }

const sl_rule sl_rule_identity = {
    .name = "identity",
    .roots = {&sl_op_identity, &sl_op_cast, &sl_op_cast_like, &sl_op_reshape, &sl_op_flatten,
              &sl_op_expand},
    .simplifies = true,
    .pattern = pattern,
    .rewrite = rewrite,
};
