/* Decides which products and convolutions compute in bfloat16 or int8. */
#include <pthread.h>

#include "engine/log.h"
#include "fusion/passes.h"
#include "nodes/nn/matmul.h"
#include "nodes/nn/weights.h"
#include "nodes/spatial/conv.h"

/* With a side shorter than this, narrowing the activations costs what the product saves. */
enum { SHORTEST_SIDE = 32 };

static sl_precision usable(sl_precision wanted) {
    static atomic_bool told[SL_PRECISION_END];
    const char *lacking = sl_weights_lack(wanted);
    if (!lacking) return wanted;
    if (!atomic_exchange(&told[wanted], true))
        sl_log(SL_LOG_WARNING,
               "%s needs %s, which this CPU lacks or SLUICE_ISA rules out; computing in f32",
               sl_precision_names[wanted], lacking);
    return SL_PRECISION_F32;
}

sl_precision sl_precision_of(const sl_node *node, const sl_planner_settings *settings) {
    if (node->device) return SL_PRECISION_F32;
    return usable(node->group && node->group->sets_precision ? node->group->precision
                                                             : settings->precision);
}

static sl_precision asked_of(const sl_node *node, const sl_planner_settings *settings) {
    return settings->all_f32 ? SL_PRECISION_F32 : sl_precision_of(node, settings);
}

bool sl_may_narrow(const sl_graph *graph, const sl_planner_settings *settings) {
    SL_EACH_NODE (node, graph) {
        if (asked_of(node, settings) != SL_PRECISION_F32) return true;
    }
    return false;
}

static bool convolutions_are_sound;

/* A plan's self-check runs in float32, so this stands in for it. */
static void check_convolutions(void) {
    convolutions_are_sound = sl_conv_bf16_is_sound();
    if (!convolutions_are_sound)
        sl_log(SL_LOG_WARNING, "self-check: a convolution is wrong in bf16; computing them in f32");
}

/* Winograd's tiles of 4 save more than bfloat16 would, and cannot bear its rounding. */
static bool gains_by_bf16(const sl_node *conv) {
    const sl_tensor *w = &conv->in[SL_CONV_WEIGHTS]->tensor;
    if (!sl_value_constant(conv->in[SL_CONV_WEIGHTS]) || conv->out[0]->tensor.rank < 0)
        return false;
    const int64_t filters = w->shape[0] / conv->attr[SL_CONV_GROUPS].integer;
    return SL_MIN(filters, sl_dim_product(NULL, w->shape + 1, w->rank - 1)) >= SHORTEST_SIDE &&
           sl_conv_attr(conv, SL_CONV_WINOGRAD).integer != 4;
}

static void choose_for_conv(sl_node *conv, const sl_planner_settings *settings) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!gains_by_bf16(conv) || asked_of(conv, settings) != SL_PRECISION_BF16) return;
    pthread_once(&once, check_convolutions);
    if (convolutions_are_sound) conv->precision = SL_PRECISION_BF16;
}

void sl_choose_precision(sl_graph *graph, const sl_planner_settings *settings) {
    SL_EACH_NODE (node, graph) {
        if (sl_op_convolves(node->op)) choose_for_conv(node, settings);
        if (!sl_op_multiplies(node->op) || !sl_value_is_weight(node->in[SL_LINEAR_WEIGHT]))
            continue;
        const sl_dim *sides = node->in[SL_LINEAR_WEIGHT]->tensor.shape;
        if (SL_MIN(sides[0], sides[1]) >= SHORTEST_SIDE) node->precision = asked_of(node, settings);
    }
}
