/* Behind a window or a filter, `rows` in a state's shape means their rows. What the state's cycle
 * reads from outside tells which, and can be built before the state. */
#include <stdlib.h>
#include <string.h>

#include "io/config/state.h"

typedef struct visit {
    const sl_definition *definition;
    struct edge *readers;
    bool reads_state;   /* through any number of others */
    struct visit *next; /* in a queue */
} visit;

typedef struct edge {
    const sl_yaml *reference;
    visit *reader, *source;
    struct edge *next_reader, *next;
} edge;

typedef struct {
    sl_loader *loader;
    sl_map visits; /* by name */
    visit *last;
    edge *edges;
    size_t edge_count;
} survey;

static visit *visit_of(survey *s, const sl_definition *definition) {
    const char *name = definition->entry->key;
    visit *found = sl_map_get(&s->visits, name, strlen(name));
    if (found) return found;
    found = sl_loader_alloc(s->loader, 1, sizeof *found);
    if (!found || !sl_map_put(&s->visits, name, strlen(name), found)) return NULL;
    found->definition = definition;
    if (s->last) s->last->next = found;
    return s->last = found;
}

static bool follow(survey *s, visit *reader, const sl_yaml *references) {
    if (!references) return true;
    SL_EACH_ITEM(item, references) {
        if (!follow(s, reader, item)) return false;
    }
    const char *port;
    const sl_definition *source = references->kind == SL_YAML_SCALAR
                                      ? sl_loader_find(s->loader, references->text, &port)
                                      : NULL;
    if (!source) return true;
    visit *to = visit_of(s, source);
    edge *added = to ? sl_loader_alloc(s->loader, 1, sizeof *added) : NULL;
    if (!added) return false;
    *added = (edge){references, reader, to, to->readers, s->edges};
    to->readers = s->edges = added;
    s->edge_count++;
    return true;
}

/* Visits all that the state's next value depends on. */
static bool explore(survey *s, visit *state) {
    for (visit *v = state; v; v = v->next) {
        const sl_yaml *entry = v->definition->entry;
        bool followed = sl_is_state(v->definition)
                            ? follow(s, v, sl_yaml_find(entry, "next"))
                            : follow(s, v, sl_yaml_find(entry, "input")) &&
                                  follow(s, v, sl_yaml_find(entry, "inputs"));
        if (!followed) return false;
    }
    return true;
}

static void mark_cycle(visit *state) {
    state->reads_state = true;
    state->next = NULL;
    for (visit *v = state, *last = state; v; v = v->next) {
        for (edge *l = v->readers; l; l = l->next_reader) {
            if (l->reader->reads_state) continue;
            l->reader->reads_state = true;
            l->reader->next = NULL;
            last = last->next = l->reader;
        }
    }
}

static const sl_yaml *list_anchors(survey *s) {
    sl_yaml *list = sl_loader_alloc(s->loader, s->edge_count + 1, sizeof *list);
    if (!list) return NULL;
    *list = (sl_yaml){.kind = SL_YAML_LIST, .items = list + 1};
    for (const edge *l = s->edges; l; l = l->next)
        if (l->reader->reads_state && !l->source->reads_state)
            list->items[list->count++] = *l->reference;
    return list;
}

const sl_yaml *sl_state_anchors(sl_loader *loader, sl_definition *state) {
    const sl_yaml *rows_of = sl_yaml_find(state->entry, "rows_of");
    if (rows_of) return rows_of;
    survey s = {loader};
    visit *first = visit_of(&s, state);
    if (first && explore(&s, first)) {
        mark_cycle(first);
        state->anchors = list_anchors(&s);
    } else {
        sl_loader_no_memory(loader);
    }
    sl_map_deinit(&s.visits);
    return state->anchors;
}

/* Or -1. */
static int space_of(const sl_graph *graph, const sl_value *value) {
    for (int axis = 0; value && axis < value->tensor.rank; axis++) {
        int space = sl_graph_find_space(graph, value->tensor.shape[axis]);
        if (space >= 0) return space;
    }
    return -1;
}

/* The value that an anchor names. Whoever else reads it reports a wrong name. */
static const sl_value *peek(const sl_loader *loader, const sl_yaml *reference) {
    const char *port;
    const sl_definition *source = sl_loader_find(loader, reference->text, &port);
    if (source->output_count == 0) return NULL;
    const sl_terminal *named = port ? sl_map_get(&source->ports, port, strlen(port)) : NULL;
    size_t index = port && !named ? strtoull(port, NULL, 10) : 0;
    return named                          ? named->value
           : index < source->output_count ? source->outputs[index].value
                                          : NULL;
}

/* The earliest space, since a route within the cycle also lets it read the rows of a branch. With
 * none, that of the file's inputs. -1 after a problem. */
static int infer_space(sl_loader *loader, const sl_definition *state) {
    int earliest = -1;
    for (size_t i = 0; state->anchors && i < state->anchors->count; i++) {
        const sl_value *value = peek(loader, &state->anchors->items[i]);
        if (!value && loader->problems->count > 0) return -1;
        int space = space_of(loader->graph, value);
        if (space >= 0 && (earliest < 0 || space < earliest)) earliest = space;
    }
    for (const sl_definition *d = loader->newest; d && earliest < 0; d = d->next)
        if (strcmp(d->kind, "input") == 0 && d->output_count > 0)
            earliest = space_of(loader->graph, d->outputs[0].value);
    return SL_MAX(earliest, 0);
}

static sl_value *find_witness(const sl_graph *graph, int space) {
    sl_dim rows = graph->spaces.items[space].symbol;
    SL_EACH (input, graph->inputs) {
        const sl_tensor *type = &input->value->tensor;
        if (!input->optional && type->rank > 0 && type->shape[0] == rows) return input->value;
    }
    SL_EACH_NODE (node, graph) {
        for (int i = node->out_count; node->op->rows_per_row && i-- > 0;)
            if (node->out[i]->tensor.shape[0] == rows) return node->out[i];
    }
    return NULL;
}

sl_value *sl_state_rows(sl_loader *loader, sl_definition *state) {
    const sl_yaml *rows_of = sl_yaml_find(state->entry, "rows_of");
    const sl_value *named = rows_of ? sl_read_reference(loader, rows_of, false) : NULL;
    int space = rows_of ? space_of(loader->graph, named) : infer_space(loader, state);
    if (named && space < 0) sl_loader_expected(loader, rows_of, "a value that has rows");
    if (space < 0) return NULL;
    sl_value *witness = find_witness(loader->graph, space);
    if (!witness && loader->problems->count == 0)
        sl_loader_report(loader, state->entry->place, "no input has rows for it to follow");
    return witness;
}
