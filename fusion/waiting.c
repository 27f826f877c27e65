#include "engine/infer.h"
#include "fusion/passes.h"
#include "nodes/nn/ops.h"

static bool is_only_weight(const sl_value *value) {
    SL_EACH (reader, value->readers) {
        if ((*reader)->op != &sl_op_matmul || (*reader)->in[0] == value) return false;
    }
    return !value->exported;
}

sl_code sl_fold_waiting(sl_graph *graph, bool fuses, sl_status *st) {
    SL_EACH_NODE (node, graph) {
        if (sl_node_waits(node) && !(fuses && is_only_weight(node->out[0])))
            SL_TRY(sl_node_fold(graph, node, st));
    }
    sl_graph_prune(graph);
    return SL_OK;
}
