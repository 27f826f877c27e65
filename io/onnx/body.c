#include "io/onnx/body.h"

#include <string.h>

#include "engine/alloc.h"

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
        if (visits[at].next_input == node->n_input) {
            visits[at].state = PLACED;
            body->order[(*placed)++] = at;
            at = visits[at].reader;
            continue;
        }
        const char *name = node->input[visits[at].next_input++];
        const sl_onnx_definition *read = sl_onnx_body_find(body, name);
        if (*name && !read)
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

void sl_onnx_body_deinit(sl_onnx_body *body) { sl_map_deinit(&body->definitions); }
