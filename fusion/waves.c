#include "fusion/waves.h"

#include "engine/alloc.h"
#include "fusion/edit.h"

/* The nodes of the CPU, or of one group and accelerator, whose operands are all there. */
typedef struct {
    const sl_node *like;
    SL_ARRAY(sl_node *) ready;
    size_t taken;
} queue;

typedef struct {
    int *lacking;           /* operands, by the id of a node's first output */
    SL_ARRAY(queue) queues; /* the CPU's first */
    SL_ARRAY(sl_node *) order;
} sorter;

static bool enqueue(sorter *s, sl_node *node) {
    size_t at = node->device ? 1 : 0;
    while (at && at < s->queues.count && !sl_nodes_are_together(s->queues.items[at].like, node))
        at++;
    return (at < s->queues.count || sl_array_push(&s->queues, (queue){node})) &&
           sl_array_push(&s->queues.items[at].ready, node);
}

static bool emit(sorter *s, sl_node *node) {
    for (int i = 0; i < node->out_count; i++) {
        SL_EACH (reader, node->out[i]->readers) {
            if (--s->lacking[(*reader)->out[0]->id] == 0 && !enqueue(s, *reader)) return false;
        }
    }
    return sl_array_push(&s->order, node);
}

static bool is_empty(const queue *q) { return q->taken == q->ready.count; }

static bool sort(sorter *s, const sl_graph *graph) {
    SL_EACH_NODE (node, graph) {
        int *lacking = &s->lacking[node->out[0]->id];
        for (int i = 0; i < node->in_count; i++) *lacking += node->in[i] && node->in[i]->producer;
        if (*lacking == 0 && !enqueue(s, node)) return false;
    }
    for (size_t at = 0; at < s->queues.count;) {
        const bool idle = is_empty(&s->queues.items[at]);
        while (!is_empty(&s->queues.items[at])) { /* emitting may move the queues */
            queue *q = &s->queues.items[at];
            if (!emit(s, q->ready.items[q->taken++])) return false;
        }
        at = idle ? at + 1 : 0;
    }
    return true;
}

static void relink(sl_graph *graph, sl_node *const nodes[], size_t count) {
    for (size_t i = 0; i < count; i++) {
        nodes[i]->previous = i ? nodes[i - 1] : NULL;
        nodes[i]->next = i + 1 < count ? nodes[i + 1] : NULL;
        if (!i) graph->first = nodes[i];
        graph->last = nodes[i];
    }
}

bool sl_order_in_waves(sl_graph *graph) {
    sorter s = {sl_calloc(graph->values.count, sizeof(int))};
    bool sorted = s.lacking && sl_array_push(&s.queues, (queue){0}) && sort(&s, graph);
    if (sorted) relink(graph, s.order.items, s.order.count);
    SL_EACH (q, s.queues) sl_free(q->ready.items);
    sl_free(s.queues.items);
    sl_free(s.order.items);
    sl_free(s.lacking);
    return sorted;
}
