/* Decides which products compute in bfloat16 or int8. */
#include "engine/log.h"
#include "fusion/passes.h"
#include "nodes/nn/matmul.h"
#include "nodes/nn/weights.h"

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

static sl_precision asked_of(const sl_node *node, const sl_planner_settings *settings) {
    if (settings->all_f32 || node->device) return SL_PRECISION_F32;
    return usable(node->group && node->group->sets_precision ? node->group->precision
                                                             : settings->precision);
}

bool sl_may_narrow(const sl_graph *graph, const sl_planner_settings *settings) {
    SL_EACH_NODE (node, graph) {
        if (asked_of(node, settings) != SL_PRECISION_F32) return true;
    }
    return false;
}

void sl_choose_precision(sl_graph *graph, const sl_planner_settings *settings) {
    SL_EACH_NODE (node, graph) {
        if (!sl_op_multiplies(node->op) || !sl_value_is_weight(node->in[SL_LINEAR_WEIGHT]))
            continue;
        const sl_dim *sides = node->in[SL_LINEAR_WEIGHT]->tensor.shape;
        if (SL_MIN(sides[0], sides[1]) >= SHORTEST_SIDE) node->precision = asked_of(node, settings);
    }
}
