#include "fusion/rules/blocked_twins.h"

#include "fusion/rules/chain.h"
#include "nodes/math/chain.h"
#include "nodes/math/ops.h"
#include "nodes/spatial/conv.h"
#include "nodes/tensor/ops.h"

enum { RANK = 4, CHANNELS = 3, REDUCED_AXES = 1, SCALES = 2 };

static sl_dim channels_of(const sl_value *value) { return value->tensor.shape[CHANNELS]; }

/* Each operand is one number, or has all the channels. */
static bool is_by_channel(const sl_node *node, int64_t block) {
    (void)block;
    for (int i = 0; i < node->in_count; i++) {
        const sl_value *x = node->in[i];
        double number;
        if (!x || sl_value_scalar(x, &number)) continue;
        if (x->tensor.rank != RANK || channels_of(x) != channels_of(node->out[0])) return false;
        for (int a = 0; node->op == &sl_op_elementwise && a < RANK; a++)
            if (sl_chain_perms(node->attr)[i].axes[a] != a) return false;
    }
    return true;
}

/* To a pool, the blocks are a third spatial axis with a window of 1. */
static bool widen_window(const sl_twinning *t) {
    static const char *const lists[] = {"kernel_shape", "strides", "dilations", "pads"};
    for (int i = SL_SLIDING_KERNEL_SHAPE; i <= SL_SLIDING_PADS; i++) {
        const sl_attr old = t->old->attr[i];
        int64_t wide[2 * SL_SLIDING_AXES];
        int count = 0;
        for (int k = 0; k < old.count; k++) {
            if (k % 2 == 0) wide[count++] = i != SL_SLIDING_PADS;
            wide[count++] = old.integers[k];
        }
        if (count && !sl_node_set_integers(t->graph, t->node, lists[i], wide, count)) return false;
    }
    return true;
}

static bool reduces_pixels(const sl_node *node, int64_t block) {
    (void)block;
    const sl_value *axes = node->in[REDUCED_AXES];
    if (!sl_value_constant(axes) || sl_tensor_count(&axes->tensor) != 2) return false;
    const int64_t a = (sl_tensor_integer(&axes->tensor, 0) + RANK) % RANK,
                  b = (sl_tensor_integer(&axes->tensor, 1) + RANK) % RANK;
    return a * b == 2 && node->in[0]->tensor.rank == RANK;
}

static bool move_reduced(const sl_twinning *t) {
    t->node->in[REDUCED_AXES] = sl_graph_integers(t->graph, t->old->name, (int64_t[]){2, 3}, 2);
    return t->node->in[REDUCED_AXES] != NULL;
}

static bool joins_whole_blocks(const sl_node *node, int64_t block) {
    if ((node->attr[0].integer + RANK) % RANK != CHANNELS) return false;
    for (int i = 0; i + 1 < node->in_count; i++)
        if (channels_of(node->in[i]) % block) return false;
    return true;
}

static bool join_blocks(const sl_twinning *t) {
    sl_node_attr(t->node, "axis")->integer = 1;
    return true;
}

static int64_t resized_axis(const sl_node *node, int index) {
    const sl_attr axes = node->attr[0];
    return axes.count ? (axes.integers[index] + RANK) % RANK : index;
}

/* A list of sizes or a region would speak of the channels too. */
static bool scales_pixels(const sl_node *node, int64_t block) {
    (void)block;
    const sl_value *scales = node->in[SCALES], *region = node->in[SCALES - 1];
    if (!sl_value_constant(scales) || sl_tensor_count(&scales->tensor) == 0) return false;
    for (int i = 0; i < sl_tensor_count(&scales->tensor); i++)
        if (resized_axis(node, i) == CHANNELS && sl_tensor_real(&scales->tensor, i) != 1)
            return false;
    return !region || (sl_value_constant(region) && sl_tensor_count(&region->tensor) == 0);
}

static bool move_resized(const sl_twinning *t) {
    const int count = (int)sl_tensor_count(&t->old->in[SCALES]->tensor);
    int64_t axes[RANK];
    for (int i = 0; i < count; i++) axes[i] = resized_axis(t->old, i) + !!resized_axis(t->old, i);
    return sl_node_set_integers(t->graph, t->node, "axes", axes, count);
}

static const sl_blocked_twin twins[] = {
    {&sl_op_max_pool_last, NULL, widen_window},
    {&sl_op_average_pool_last, NULL, widen_window},
    {&sl_op_reduce_mean, reduces_pixels, move_reduced},
    {&sl_op_reduce_max, reduces_pixels, move_reduced},
    {&sl_op_reduce_sum, reduces_pixels, move_reduced},
    {&sl_op_concat, joins_whole_blocks, join_blocks, .all_operands = true},
    {&sl_op_resize, scales_pixels, move_resized},
};

const sl_blocked_twin *sl_blocked_twin_of(const sl_node *node, int64_t block) {
    static const sl_blocked_twin elementwise = {NULL, is_by_channel, .all_operands = true};
    const sl_blocked_twin *twin = sl_is_elementwise(node) ? &elementwise : NULL;
    for (size_t i = 0; i < SL_COUNT_OF(twins); i++)
        if (twins[i].op == node->op) twin = &twins[i];
    return twin && (!twin->accepts || twin->accepts(node, block)) ? twin : NULL;
}
