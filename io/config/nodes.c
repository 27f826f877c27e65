/* Builds nodes after those that they read, and otherwise in the file's order. The search keeps its
 * own stack, since a chain of nodes may be as long as the file. */
#include <string.h>

#include "engine/alloc.h"
#include "io/config/node.h"
#include "io/config/state.h"

enum { MAX_NAMED_IN_CYCLE = 12 };

typedef struct {
    sl_definition *source;
    sl_place place;
} edge;

typedef struct {
    sl_definition *node;
    size_t first_edge, next_edge; /* its edges are the last ones while it is on top */
} visit;

typedef struct {
    sl_loader *loader;
    SL_ARRAY(visit) path;
    SL_ARRAY(edge) edges;
} search;

static bool add_edges(search *s, const sl_yaml *operands) {
    if (!operands) return true;
    SL_EACH_ITEM(item, operands) {
        if (!add_edges(s, item)) return false;
    }
    if (operands->kind != SL_YAML_SCALAR) return true;
    const char *port;
    edge found = {sl_loader_find(s->loader, operands->text, &port), operands->place};
    return !found.source || sl_array_push(&s->edges, found);
}

static bool enter(search *s, sl_definition *node) {
    node->progress = SL_VISITING;
    visit entered = {node, s->edges.count, s->edges.count};
    if (!sl_array_push(&s->path, entered)) return false;
    if (sl_is_state(node)) return add_edges(s, sl_state_anchors(s->loader, node));
    return add_edges(s, sl_yaml_find(node->entry, "input")) &&
           add_edges(s, sl_yaml_find(node->entry, "inputs"));
}

static void report_cycle(search *s, const edge *closing) {
    const visit *last = &s->path.items[s->path.count - 1], *first = last;
    while (first->node != closing->source && last - first < MAX_NAMED_IN_CYCLE) first--;
    char names[(MAX_NAMED_IN_CYCLE + 2) * 128] = "";
    size_t used = 0;
    if (first->node != closing->source)
        used = (size_t)snprintf(names, 128, "%.100s -> ... -> ", closing->source->entry->key);
    for (const visit *v = first; v <= last; v++)
        used += (size_t)snprintf(names + used, 128, "%.100s -> ", v->node->entry->key);
    sl_loader_about(s->loader, NULL, NULL);
    sl_loader_report(s->loader, closing->place, "a cycle, in which each node reads the next: %s%s",
                     names, closing->source->entry->key);
}

static bool build_from(search *s, sl_definition *root) {
    if (!enter(s, root)) return false;
    while (s->path.count > 0) {
        visit *top = &s->path.items[s->path.count - 1];
        if (top->next_edge == s->edges.count) {
            (sl_is_state(top->node) ? sl_build_state : sl_build_node)(s->loader, top->node);
            top->node->progress = SL_SETTLED;
            s->edges.count = top->first_edge;
            s->path.count--;
            continue;
        }
        const edge *next = &s->edges.items[top->next_edge++];
        if (next->source->progress == SL_VISITING)
            report_cycle(s, next);
        else if (next->source->progress == SL_WAITING && !enter(s, next->source))
            return false;
    }
    return true;
}

void sl_load_nodes(sl_loader *loader, sl_yaml *section) {
    sl_definition **nodes = sl_loader_alloc(loader, section->count, sizeof(void *));
    if (!nodes) return;
    for (size_t i = 0; i < section->count; i++)
        if ((nodes[i] = sl_loader_define(loader, "node", &section->items[i])))
            nodes[i]->progress = SL_WAITING;
    search s = {loader};
    bool going = true;
    for (size_t i = 0; going && i < section->count; i++)
        if (nodes[i] && nodes[i]->progress == SL_WAITING) going = build_from(&s, nodes[i]);
    if (!going) sl_loader_no_memory(loader);
    sl_free(s.path.items);
    sl_free(s.edges.items);
}
