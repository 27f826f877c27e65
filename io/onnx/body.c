#include "io/onnx/body.h"

#include <string.h>

#include "engine/alloc.h"

bool sl_onnx_default_domain(const char *domain) {
    return !*sl_onnx_text(domain) || strcmp(domain, "ai.onnx") == 0;
}

bool sl_onnx_is_if(const Onnx__NodeProto *node) {
    return sl_onnx_default_domain(node->domain) && strcmp(sl_onnx_text(node->op_type), "If") == 0;
}

const char *sl_onnx_node_name(const Onnx__NodeProto *node) {
    if (*sl_onnx_text(node->name)) return node->name;
    return node->n_output && *node->output[0] ? node->output[0] : sl_onnx_text(node->op_type);
}

const sl_onnx_definition *sl_onnx_body_find(const sl_onnx_body *body, const char *name) {
    return sl_map_get(&body->definitions, name, strlen(name));
}

static sl_code define(sl_onnx_body *body, const char *name, sl_onnx_definition as, sl_status *st) {
    if (sl_onnx_body_find(body, name))
        return sl_fail(st, SL_INVALID_INPUT, "value '%s' is defined twice", name);
    sl_onnx_definition *kept = sl_region_alloc(body->region, 1, sizeof *kept);
    if (!kept) return sl_no_memory(st);
    *kept = as;
    kept->slot = body->definitions.count;
    return sl_map_put(&body->definitions, name, strlen(name), kept) ? SL_OK : sl_no_memory(st);
}

sl_code sl_onnx_body_define(sl_onnx_body *body, const char *name,
                            const Onnx__TensorProto *initializer, sl_status *st) {
    if (!*name)
        return sl_fail(st, SL_INVALID_INPUT, "an %s has no name",
                       initializer ? "initializer" : "input");
    return define(body, name, (sl_onnx_definition){.initializer = initializer}, st);
}

const sl_onnx_body *sl_onnx_body_branch(const sl_onnx_body *body, size_t index, bool condition) {
    return body->branches ? body->branches[2 * index + condition] : NULL;
}

static sl_code borrow(sl_onnx_body *body, const char *name, sl_status *st) {
    return sl_array_push(&body->borrowed, name) ? SL_OK : sl_no_memory(st);
}

static sl_code sort_branch(sl_onnx_body *body, size_t outputs, sl_status *st) {
    const Onnx__GraphProto *graph = body->branch;
    if (graph->n_input) return sl_fail(st, SL_INVALID_INPUT, "a branch cannot have inputs");
    if (graph->n_sparse_initializer)
        return sl_fail(st, SL_UNSUPPORTED, "sparse initializers are not supported");
    if (graph->n_output != outputs)
        return sl_fail(st, SL_INVALID_INPUT, "has %zu outputs, but the If has %zu", graph->n_output,
                       outputs);
    for (size_t i = 0; i < graph->n_initializer; i++)
        SL_TRY(sl_onnx_body_define(body, sl_onnx_text(graph->initializer[i]->name),
                                   graph->initializer[i], st));
    SL_TRY(sl_onnx_body_sort(body, st));
    for (size_t i = 0; i < graph->n_output; i++) {
        const char *name = sl_onnx_text(graph->output[i]->name);
        if (!*name) return sl_fail(st, SL_INVALID_INPUT, "an output has no name");
        if (!sl_onnx_body_find(body, name)) SL_TRY(borrow(body, name, st));
    }
    return SL_OK;
}

static sl_code add_branch(sl_onnx_body *body, size_t index, bool condition, sl_status *st) {
    const Onnx__NodeProto *node = body->nodes[index];
    const char *name = condition ? "then_branch" : "else_branch";
    const Onnx__GraphProto *graph = NULL;
    for (size_t i = 0; i < node->n_attribute; i++)
        if (strcmp(sl_onnx_text(node->attribute[i]->name), name) == 0)
            graph = node->attribute[i]->g;
    if (!graph) return sl_fail(st, SL_INVALID_INPUT, "attribute '%s' must hold a graph", name);
    if (!body->branches)
        body->branches = sl_region_alloc(body->region, 2 * body->node_count, sizeof(void *));
    sl_onnx_body *inner = sl_region_alloc(body->region, 1, sizeof *inner);
    if (!body->branches || !inner) return sl_no_memory(st);
    *inner = (sl_onnx_body){graph->node, graph->n_node, body->region, .branch = graph};
    body->branches[2 * index + condition] = inner;
    return sort_branch(inner, node->n_output, st) == SL_OK ? SL_OK : sl_context(st, "%s", name);
}

/* What a node reads, by number: its inputs, then what its branches borrow. NULL after the last. */
static const char *name_read(const sl_onnx_body *body, size_t index, size_t number) {
    const Onnx__NodeProto *node = body->nodes[index];
    if (number < node->n_input) return node->input[number];
    number -= node->n_input;
    for (int condition = 0; condition < 2; condition++) {
        const sl_onnx_body *inner = sl_onnx_body_branch(body, index, condition);
        if (!inner) break;
        if (number < inner->borrowed.count) return inner->borrowed.items[number];
        number -= inner->borrowed.count;
    }
    return NULL;
}

/* A depth-first search that keeps its path here, since a chain of nodes may be very long. */
typedef struct {
    enum { UNSEEN, ON_PATH, PLACED } state;
    size_t next_input, reader;
} visit;

static sl_code place(sl_onnx_body *body, size_t root, visit visits[], size_t *placed,
                     sl_status *st) {
    for (size_t at = root; visits[root].state != PLACED;) {
        const Onnx__NodeProto *node = body->nodes[at];
        visits[at].state = ON_PATH;
        const char *name = name_read(body, at, visits[at].next_input++);
        if (!name) {
            visits[at].state = PLACED;
            body->order[(*placed)++] = at;
            at = visits[at].reader;
            continue;
        }
        const sl_onnx_definition *read = sl_onnx_body_find(body, name);
        if (*name && !read && body->branch)
            SL_TRY(borrow(body, name, st));
        else if (*name && !read)
            return sl_fail(st, SL_INVALID_INPUT, "node '%s' reads '%s', which nothing defines",
                           sl_onnx_node_name(node), name);
        if (!read || !read->producer) continue;
        size_t producer = (size_t)(read->producer - body->nodes);
        if (visits[producer].state == ON_PATH)
            return sl_fail(st, SL_INVALID_INPUT, "a cycle: value '%s' depends on itself", name);
        if (visits[producer].state == PLACED) continue;
        visits[producer].reader = at;
        at = producer;
    }
    return SL_OK;
}

sl_code sl_onnx_body_sort(sl_onnx_body *body, sl_status *st) {
    for (size_t i = 0; i < body->node_count; i++) {
        const Onnx__NodeProto *node = body->nodes[i];
        sl_onnx_definition output = {.producer = &body->nodes[i]};
        for (size_t o = 0; o < node->n_output; o++)
            if (*node->output[o]) SL_TRY(define(body, node->output[o], output, st));
        if (sl_onnx_is_if(node) &&
            (add_branch(body, i, true, st) || add_branch(body, i, false, st)))
            return sl_context(st, "node '%s' (If)", sl_onnx_node_name(node));
    }
    body->order = sl_region_alloc(body->region, body->node_count + 1, sizeof *body->order);
    visit *visits = sl_calloc(body->node_count + 1, sizeof *visits);
    sl_code code = body->order && visits ? SL_OK : sl_no_memory(st);
    size_t placed = 0;
    for (size_t i = 0; code == SL_OK && i < body->node_count; i++)
        code = place(body, i, visits, &placed, st);
    sl_free(visits);
    return code;
}

void sl_onnx_body_deinit(sl_onnx_body *body) {
    for (size_t i = 0; body->branches && i < 2 * body->node_count; i++)
        if (body->branches[i]) sl_onnx_body_deinit(body->branches[i]);
    sl_free(body->borrowed.items);
    sl_map_deinit(&body->definitions);
}
