/* A convolution with windows of 3 by 3 that Winograd's method computes faster. */
#include "fusion/rules/conv.h"

enum {
    /* With fewer channels or filters, the transforms cost what the products save. */
    FEWEST_CHANNELS = 32,
    /* Tiles of 4 take four times the weights' memory. Above so many channels times filters, reading
     * that is repaid only by an image of many tiles. */
    MOST_PAIRS = 256 * 256,
    MANY_TILES = 32,
};

static bool all_are(sl_attr list, int64_t number) {
    for (int i = 0; i < list.count; i++)
        if (list.integers[i] != number) return false;
    return true;
}

static bool fits(const sl_node *conv) {
    const sl_tensor *w = &conv->in[SL_CONV_WEIGHTS]->tensor;
    return sl_value_constant(conv->in[SL_CONV_WEIGHTS]) && conv->out[0]->tensor.rank == 4 &&
           w->shape[2] == 3 && w->shape[3] == 3 && conv->attr[SL_CONV_GROUPS].integer == 1 &&
           SL_MIN(w->shape[0], w->shape[1]) >= FEWEST_CHANNELS &&
           all_are(conv->attr[SL_SLIDING_STRIDES], 1) &&
           all_are(conv->attr[SL_SLIDING_DILATIONS], 1);
}

static double tile_count(const sl_dim sizes[], int side) {
    const int64_t down = (sizes[0] + side - 1) / side, across = (sizes[1] + side - 1) / side;
    return (double)down * (double)across;
}

int sl_winograd_side(const sl_graph *graph, const sl_node *conv) {
    if (!fits(conv)) return 0;
    const sl_dim *w = conv->in[SL_CONV_WEIGHTS]->tensor.shape;
    const bool last = sl_conv_attr(conv, SL_CONV_CHANNELS_LAST).integer;
    const sl_dim *sizes = conv->out[0]->tensor.shape + (last ? 1 : 2);
    const bool light = w[0] * w[1] <= MOST_PAIRS;
    if (!sl_dim_known(graph->symbols, sizes[0]) || !sl_dim_known(graph->symbols, sizes[1]))
        return light ? 4 : 2;
    /* Multiplications, with the tiles that overhang. A third fewer pays for the transforms. */
    const double plain = 9 * tile_count(sizes, 1);
    const double two = 16 * tile_count(sizes, 2), four = 36 * tile_count(sizes, 4);
    const bool large = four < two && (light || tile_count(sizes, 4) >= MANY_TILES);
    return 1.5 * (large ? four : two) > plain ? 0 : large ? 4 : 2;
}

static bool pattern(sl_match *m) {
    sl_note_conv(m, m->root);
    return m->root->attr[SL_CONV_CHANNELS_LAST].integer &&
           !m->root->attr[SL_CONV_WINOGRAD].integer && sl_winograd_side(m->graph, m->root);
}

static sl_code rewrite(sl_match *m) {
    sl_node *node = sl_create_conv(m);
    if (node) sl_node_attr(node, "winograd")->integer = sl_winograd_side(m->graph, m->root);
    return sl_match_replace(m, node);
}

const sl_rule sl_rule_winograd = {
    .name = "winograd",
    .roots = {&sl_op_fused_conv},
    .pattern = pattern,
    .rewrite = rewrite,
};
