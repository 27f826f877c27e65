#include "fusion/scans.h"

#include <stdlib.h>

#include "engine/alloc.h"
#include "nodes/stream/ops.h"

/* Sets of states, for each value. */
typedef struct {
    uint64_t from; /* it depends on these, at this row or an earlier one */
    uint64_t to;   /* their next values depend on it */
} reach;

static uint64_t operands_from(const reach values[], const sl_node *node) {
    uint64_t from = 0;
    for (int i = 0; i < node->in_count; i++)
        if (node->in[i]) from |= values[node->in[i]->id].from;
    return from;
}

/* True if a state turned out to depend on more, which its readers then do too. */
static bool spread_forwards(const sl_graph *graph, reach values[]) {
    bool grew = false;
    SL_EACH_NODE (node, graph) {
        uint64_t from = operands_from(values, node);
        for (int i = 0; i < node->out_count; i++) values[node->out[i]->id].from |= from;
        if (node->op != &sl_op_remember) continue;
        reach *state = &values[node->in[SL_REMEMBER_STATE]->id];
        grew |= state->from != from;
        state->from = from;
    }
    return grew;
}

static uint64_t results_to(const reach values[], const sl_node *node) {
    uint64_t to = 0;
    for (int i = 0; i < node->out_count; i++) to |= values[node->out[i]->id].to;
    return to;
}

static void spread_backwards(const sl_graph *graph, reach values[]) {
    for (const sl_node *node = graph->last; node; node = node->previous) {
        uint64_t to = results_to(values, node);
        for (int i = 0; i < node->in_count; i++)
            if (node->in[i]) values[node->in[i]->id].to |= to;
    }
}

static sl_code number_states(const sl_graph *graph, reach values[], sl_status *st) {
    int count = 0;
    SL_EACH_NODE (node, graph) {
        if (node->op != &sl_op_remember) continue;
        if (count == SL_MOST_STATES)
            return sl_fail(st, SL_TOO_LARGE, "a pipeline may have %d states", SL_MOST_STATES);
        uint64_t bit = UINT64_C(1) << count++;
        values[node->in[SL_REMEMBER_STATE]->id].from = values[node->out[0]->id].to = bit;
    }
    return SL_OK;
}

/* A node depends on all the states that its operands do, so fewer states come first. */
static int compare(const void *left, const void *right) {
    const sl_sorted_node *a = left, *b = right;
    int more = __builtin_popcountll(a->states) - __builtin_popcountll(b->states);
    if (more) return more;
    if (a->states != b->states) return a->states < b->states ? -1 : 1;
    if (a->in_scan != b->in_scan) return a->in_scan ? -1 : 1;
    return a->position < b->position ? -1 : a->position > b->position;
}

static sl_code sort(const sl_graph *graph, reach values[], sl_sorted_nodes *nodes, sl_status *st) {
    SL_TRY(number_states(graph, values, st));
    while (spread_forwards(graph, values)) continue;
    spread_backwards(graph, values);
    SL_EACH_NODE (node, graph) {
        uint64_t from = values[node->out[0]->id].from;
        sl_sorted_node sorted = {node, from, (from & results_to(values, node)) != 0, nodes->count};
        if (!sl_array_push(nodes, sorted)) return sl_no_memory(st);
    }
    if (nodes->count > 0) qsort(nodes->items, nodes->count, sizeof *nodes->items, compare);
    return SL_OK;
}

sl_code sl_sort_around_scans(const sl_graph *graph, sl_sorted_nodes *out_nodes, sl_status *st) {
    reach *values = sl_calloc(graph->values.count, sizeof *values);
    sl_code code = values ? sort(graph, values, out_nodes, st) : sl_no_memory(st);
    sl_free(values);
    return code;
}
