/* Takes stock of a graph, so that a plan can say what fusion has spared it. */
#include "fusion/passes.h"

enum { TYPICAL_LENGTH = 32 };

static int64_t typical_size(void *graph, sl_dim symbol) {
    return sl_graph_find_space(graph, symbol) >= 0 ? 1 : TYPICAL_LENGTH;
}

/* FNV-1a, a word at a time. */
static uint64_t mixed(uint64_t hash, uint64_t word) {
    return (hash ^ word) * UINT64_C(0x100000001b3);
}

static int64_t typical_bytes(sl_graph *graph, const sl_value *value) {
    return value ? sl_value_bytes(graph, value, typical_size, graph) : 0;
}

sl_census sl_take_census(sl_graph *graph) {
    sl_census census = {.outline = UINT64_C(0xcbf29ce484222325)};
    SL_EACH_NODE (node, graph) {
        census.nodes++;
        census.outline = mixed(census.outline, (uintptr_t)node->op);
        for (int i = 0; i < node->in_count; i++)
            census.outline = mixed(census.outline, (uint64_t)typical_bytes(graph, node->in[i]));
        for (int i = 0; i < node->out_count; i++)
            census.outline = mixed(census.outline, (uint64_t)typical_bytes(graph, node->out[i]));
    }
    return census;
}
