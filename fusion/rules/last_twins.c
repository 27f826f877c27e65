#include "fusion/rules/last_twins.h"

#include "fusion/edit.h"
#include "fusion/rules/chain.h"
#include "nodes/math/ops.h"
#include "nodes/spatial/conv.h"
#include "nodes/tensor/ops.h"

enum { REDUCED_AXES = 1, CUT_AXES = 3 }; /* the operands of reductions, and of pad and slice */

static int64_t moved(int64_t axis, int rank) {
    return sl_axis_with_channels_last((int)(axis < 0 ? axis + rank : axis), rank);
}

static bool is_list(const sl_value *value) {
    return sl_value_constant(value) && sl_tensor_count(&value->tensor) <= SL_MAX_RANK;
}

/* Sets an operand to the moved axes of `list`, or for NULL of first..end-1. */
static bool move_operand(const sl_twinning *t, int input, const sl_value *list, int first,
                         int end) {
    const int count = list ? (int)sl_tensor_count(&list->tensor) : end - first;
    int64_t axes[SL_MAX_RANK];
    for (int i = 0; i < count; i++)
        axes[i] = moved(list ? sl_tensor_integer(&list->tensor, i) : first + i, t->rank);
    t->node->in[input] = sl_graph_integers(t->graph, t->old->name, axes, count);
    return t->node->in[input] != NULL;
}

static bool is_channels_first(const sl_node *conv) {
    return !sl_conv_attr(conv, SL_CONV_CHANNELS_LAST).integer;
}

static bool mark_conv(const sl_twinning *t) {
    sl_node_attr(t->node, "channels_last")->integer = true;
    return true;
}

static bool move_axis(const sl_twinning *t) {
    sl_attr *axis = sl_node_attr(t->node, "axis");
    axis->integer = moved(axis->integer, t->rank);
    return true;
}

static bool move_resized(const sl_twinning *t) {
    const sl_attr given = *sl_node_attr(t->node, "axes");
    const int count = given.count ? given.count : t->rank;
    int64_t axes[SL_MAX_RANK];
    for (int i = 0; i < count; i++) axes[i] = moved(given.count ? given.integers[i] : i, t->rank);
    return sl_node_set_integers(t->graph, t->node, "axes", axes, count);
}

static bool has_known_cuts(const sl_node *node) {
    return !node->in[CUT_AXES] || is_list(node->in[CUT_AXES]);
}

static bool move_padded(const sl_twinning *t) {
    return move_operand(t, CUT_AXES, t->old->in[CUT_AXES], 0, t->rank);
}

static bool move_sliced(const sl_twinning *t) {
    const int starts = (int)sl_tensor_count(&t->old->in[1]->tensor);
    return move_operand(t, CUT_AXES, t->old->in[CUT_AXES], 0, starts);
}

static bool move_pooled(const sl_twinning *t) {
    return move_operand(t, REDUCED_AXES, NULL, 2, t->rank);
}

/* Without keepdims, what is left must be [images, channels]. */
static bool reduces_known_axes(const sl_node *node) {
    const sl_value *axes = node->in[REDUCED_AXES];
    if (!is_list(axes) || sl_tensor_count(&axes->tensor) == 0) return false;
    if (node->attr[SL_REDUCE_KEEPDIMS].integer) return true;
    const int rank = node->in[0]->tensor.rank;
    for (int64_t i = 0; i < sl_tensor_count(&axes->tensor); i++)
        if ((sl_tensor_integer(&axes->tensor, i) + rank) % rank < 2) return false;
    return node->out[0]->tensor.rank == 2;
}

static bool move_reduced(const sl_twinning *t) {
    return move_operand(t, REDUCED_AXES, t->old->in[REDUCED_AXES], 0, 0);
}

static const sl_last_twin twins[] = {
    {&sl_op_conv, &sl_op_fused_conv, NULL, mark_conv, .gains = true},
    {&sl_op_fused_conv, NULL, is_channels_first, mark_conv, .gains = true},
    {&sl_op_max_pool, &sl_op_max_pool_last, .gains = true},
    {&sl_op_average_pool, &sl_op_average_pool_last, .gains = true},
    {&sl_op_global_average_pool, &sl_op_reduce_mean, NULL, move_pooled},
    {&sl_op_global_max_pool, &sl_op_reduce_max, NULL, move_pooled},
    {&sl_op_reduce_mean, NULL, reduces_known_axes, move_reduced},
    {&sl_op_reduce_max, NULL, reduces_known_axes, move_reduced},
    {&sl_op_reduce_sum, NULL, reduces_known_axes, move_reduced},
    {&sl_op_batch_normalization, &sl_op_batch_normalization_last},
    {&sl_op_resize, NULL, NULL, move_resized},
    {&sl_op_concat, NULL, NULL, move_axis, .all_operands = true},
    {&sl_op_split, NULL, NULL, move_axis},
    {&sl_op_pad, NULL, has_known_cuts, move_padded},
    {&sl_op_slice, NULL, has_known_cuts, move_sliced},
};

const sl_last_twin *sl_last_twin_of(const sl_node *node) {
    static const sl_last_twin elementwise = {.all_operands = true};
    /* Only a node that was shaped has had its axes checked. */
    if (node->out[0]->tensor.rank == SL_UNKNOWN_RANK) return NULL;
    if (sl_is_elementwise(node)) return node->op == &sl_op_elementwise ? NULL : &elementwise;
    for (const sl_last_twin *each = twins; each < twins + SL_COUNT_OF(twins); each++)
        if (each->op == node->op) return !each->accepts || each->accepts(node) ? each : NULL;
    return NULL;
}
