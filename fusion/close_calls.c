#include "fusion/close_calls.h"

#include <math.h>
#include <stdlib.h>

#include "engine/alloc.h"
#include "nodes/nn/ops.h"

enum { VALUES, INDICES };

/* Of the larger number. Rounding moves one by some 1e-6. */
static const double least_gap = 1e-4;

static bool ranks_floats(const sl_node *node) {
    return node->op == &sl_op_top_k && sl_dtype_in(node->in[0]->tensor.dtype, SL_FLOATS);
}

bool sl_watch_rankings(sl_graph *graph) {
    SL_EACH_NODE (node, graph) {
        if (ranks_floats(node) && !(sl_graph_output(graph, node->name, node->in[0]) &&
                                    sl_graph_output(graph, node->name, node->out[VALUES])))
            return false;
    }
    return true;
}

static int descending(const void *a, const void *b) {
    return (*(const double *)a < *(const double *)b) - (*(const double *)a > *(const double *)b);
}

/* Among the k that win and the next one. It sorts the line. */
static bool is_close(double line[], int64_t length, int64_t k) {
    qsort(line, (size_t)length, sizeof *line, descending);
    for (int64_t i = 0; i < SL_MIN(k, length - 1); i++)
        if (line[i] - line[i + 1] <= least_gap * fmax(fabs(line[0]), fabs(line[i + 1])))
            return true;
    return false;
}

static bool check_ranking(const sl_node *node, const sl_tensor *x, const sl_tensor *chosen,
                          bool *out_close) {
    const int axis = (int)((node->attr[SL_TOP_K_AXIS].integer + x->rank) % x->rank);
    const double sign = node->attr[SL_TOP_K_LARGEST].integer ? 1 : -1;
    const int64_t length = x->shape[axis];
    const int64_t step = sl_dim_product(NULL, x->shape + axis + 1, x->rank - axis - 1);
    double *line = sl_calloc((size_t)length + 1, sizeof *line);
    for (int64_t n = 0; line && !*out_close && n * length < sl_tensor_count(x); n++) {
        for (int64_t i = 0; i < length; i++) {
            const double number = sl_tensor_real(x, (n / step * length + i) * step + n % step);
            line[i] = sign * (isnan(number) ? INFINITY : number);
        }
        *out_close = is_close(line, length, chosen->shape[axis]);
    }
    const bool checked = line != NULL;
    sl_free(line);
    return checked;
}

static const sl_tensor *result_for(const sl_graph *graph, const sl_tensor results[],
                                   const sl_value *value) {
    for (size_t i = graph->outputs.count; i-- > 0;)
        if (graph->outputs.items[i].value == value) return &results[i];
    return NULL;
}

static bool reads_any(const sl_node *node, const bool marked[]) {
    for (int i = 0; i < node->in_count; i++)
        if (node->in[i] && marked[node->in[i]->id]) return true;
    return false;
}

bool sl_find_close_calls(const sl_graph *graph, const sl_tensor results[], bool out_unsure[]) {
    bool *unsure = sl_calloc(graph->values.count, sizeof *unsure), found = unsure != NULL;
    for (const sl_node *node = graph->first; found && node; node = node->next) {
        bool ranks = ranks_floats(node), follows = reads_any(node, unsure);
        for (int i = 0; i < node->out_count; i++) unsure[node->out[i]->id] = follows;
        if (!ranks) continue;
        const sl_tensor *x = result_for(graph, results, node->in[0]);
        const sl_tensor *chosen = result_for(graph, results, node->out[VALUES]);
        if (x && chosen) found = check_ranking(node, x, chosen, &unsure[node->out[INDICES]->id]);
    }
    for (size_t i = 0; found && i < graph->outputs.count; i++)
        out_unsure[i] = unsure[graph->outputs.items[i].value->id];
    sl_free(unsure);
    return found;
}
