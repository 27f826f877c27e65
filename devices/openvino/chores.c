#include "devices/openvino/chores.h"

#include "devices/openvino/bridge.h"
#include "devices/openvino/device.h"
#include "engine/alloc.h"
#include "nodes/nn/matmul.h"
#include "nodes/tensor/ops.h"
#include "nodes/text/ops.h"

enum { MOST_ANCESTORS = 64 }; /* that are looked at for one node */

struct sl_ov_chore {
    sl_span span; /* of one node */
    sl_program *program;
    sl_ov_chore *next;
};

static bool is_integer(const sl_value *value) {
    return value && sl_dtype_in(value->tensor.dtype, SL_INTEGERS);
}

bool sl_ov_would_round(const sl_device *device, const sl_node *node) {
    const sl_ov_device *own = device->context;
    if (own->exact_integers) return false;
    for (int i = 0; i < node->out_count; i++)
        if (is_integer(node->out[i])) return true;
    for (int i = 0; i < node->in_count; i++)
        if (is_integer(node->in[i]) && !sl_ov_is_parameter(node, i) &&
            sl_port_at(node->op->inputs, i)->flags & SL_PORT_T)
            return true;
    return false;
}

static bool is_given_by_host(const sl_device *device, const sl_value *value) {
    if (sl_value_constant(value) || value->symbolic || value->tensor.layout == SL_RAGGED)
        return true;
    const sl_op *op = value->producer ? value->producer->op : NULL;
    const sl_bridge *bridge = sl_device_bridge(device, op);
    return op == &sl_op_sizes || op == &sl_op_pad_ragged || (bridge && bridge->on_host);
}

/* Masks pass through bools on their way from integers to integers. */
static bool may_be_chore(const sl_device *device, const sl_node *node) {
    const sl_ov_device *own = device->context;
    if (own->exact_integers || !sl_device_bridge(device, node->op) || sl_op_multiplies(node->op))
        return false;
    return node->out[0]->tensor.dtype == SL_BOOL || sl_ov_would_round(device, node);
}

bool sl_ov_is_chore(const sl_device *device, const sl_node *node) {
    const sl_node *ancestors[MOST_ANCESTORS] = {node};
    for (int at = 0, count = 1; at < count; at++) {
        node = ancestors[at];
        if (!node || !may_be_chore(device, node)) return false;
        for (int i = 0; i < node->in_count; i++) {
            if (!node->in[i] || is_given_by_host(device, node->in[i])) continue;
            if (count == MOST_ANCESTORS) return false;
            ancestors[count++] = node->in[i]->producer;
        }
    }
    return true;
}

static bool span_node(sl_span *span, sl_node *node) {
    bool whole = sl_array_push(&span->nodes, node);
    for (int i = 0; whole && i < node->in_count; i++)
        if (node->in[i] && !sl_value_constant(node->in[i]))
            whole = sl_array_push(&span->inputs, node->in[i]);
    for (int i = 0; whole && i < node->out_count; i++)
        whole = sl_array_push(&span->outputs, node->out[i]);
    return whole;
}

sl_code sl_ov_chores_create(const sl_graph *graph, const sl_stage *stage, sl_ov_chore **out_chores,
                            sl_status *st) {
    SL_EACH (node, stage->span.nodes) {
        const sl_bridge *bridge = sl_device_bridge(stage->device, (*node)->op);
        if (!bridge || bridge->on_host || !sl_ov_is_chore(stage->device, *node)) continue;
        sl_ov_chore *chore = sl_calloc(1, sizeof *chore);
        if (!chore) return sl_no_memory(st);
        chore->next = *out_chores;
        *out_chores = chore;
        if (!span_node(&chore->span, *node)) return sl_no_memory(st);
        SL_TRY(sl_program_create(graph, &chore->span, &chore->program, st));
    }
    return SL_OK;
}

void sl_ov_chores_destroy(sl_ov_chore *chores) {
    for (sl_ov_chore *next; chores; chores = next) {
        next = chores->next;
        sl_program_destroy(chores->program);
        sl_span_deinit(&chores->span);
        sl_free(chores);
    }
}

const sl_ov_chore *sl_ov_chore_of(const sl_ov_chore *chores, const sl_node *node) {
    while (chores && chores->span.nodes.items[0] != node) chores = chores->next;
    return chores;
}

sl_code sl_ov_chore_run(const sl_ov_chore *chore, sl_tensor tensors[], int64_t limit_bytes,
                        sl_status *st) {
    const sl_span *span = &chore->span;
    sl_tensor *in = sl_calloc(span->inputs.count + span->outputs.count, sizeof *in);
    sl_frame *frame = in ? sl_frame_create(chore->program, limit_bytes) : NULL;
    if (!frame) {
        sl_free(in);
        return sl_no_memory(st);
    }
    sl_tensor *out = in + span->inputs.count;
    for (size_t i = 0; i < span->inputs.count; i++) in[i] = tensors[span->inputs.items[i]->id];
    const sl_code code = sl_frame_run(frame, in, out, 1, NULL, st);
    for (size_t i = 0; i < span->outputs.count; i++) tensors[span->outputs.items[i]->id] = out[i];
    sl_frame_destroy(frame);
    sl_free(in);
    return code;
}
