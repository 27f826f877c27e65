#include "engine/infer.h"

#include "engine/alloc.h"
#include "engine/fold.h"

static sl_text types_text(unsigned set) {
    sl_text out = {""};
    while (set) {
        sl_dtype dtype = (sl_dtype)__builtin_ctz(set);
        set &= set - 1;
        sl_text_append(&out, "%s%s", !out.text[0] ? "" : set ? ", " : " or ", sl_dtype_name(dtype));
    }
    return out;
}

/* The type of the SL_PORT_T ports. */
static sl_dtype shared_type(const sl_node *node) {
    for (int i = 0; i < node->in_count; i++)
        if (node->in[i] && sl_port_at(node->op->inputs, i)->flags & SL_PORT_T)
            return node->in[i]->tensor.dtype;
    return SL_NONE;
}

static sl_code check_operand(const sl_node *node, int index, sl_dtype shared, sl_status *st) {
    const sl_port *port = sl_port_at(node->op->inputs, index);
    const sl_value *operand = node->in[index];
    if (!operand) {
        if (port->flags & SL_PORT_OPTIONAL) return SL_OK;
        return sl_fail(st, SL_INVALID_INPUT, "%s needs '%s'", node->op->name, port->name);
    }
    sl_dtype dtype = operand->tensor.dtype;
    if (!sl_dtype_in(dtype, port->types))
        return sl_fail(st, SL_INVALID_INPUT, "'%s' is %s, but %s takes %s", port->name,
                       sl_dtype_name(dtype), node->op->name, types_text(port->types).text);
    if (port->flags & SL_PORT_T && dtype != shared)
        return sl_fail(st, SL_INVALID_INPUT, "the inputs of %s must have one type, not %s and %s",
                       node->op->name, sl_dtype_name(shared), sl_dtype_name(dtype));
    return SL_OK;
}

sl_code sl_node_check(const sl_node *node, sl_status *st) {
    const sl_op *op = node->op;
    int ports = sl_port_count(op->inputs);
    if (node->in_count > ports && !(ports && op->inputs[ports - 1].flags & SL_PORT_MANY))
        return sl_fail(st, SL_INVALID_INPUT, "%s takes at most %d input%s, not %d", op->name, ports,
                       ports == 1 ? "" : "s", node->in_count);
    sl_dtype shared = shared_type(node);
    for (int i = 0; i < node->in_count; i++) SL_TRY(check_operand(node, i, shared, st));
    for (int i = 0; i < sl_attribute_count(op->attributes); i++)
        if (op->attributes[i].required && !node->attr[i].given)
            return sl_fail(st, SL_INVALID_INPUT, "%s needs '%s'", op->name, op->attributes[i].name);
    return SL_OK;
}

sl_code sl_planned_call_init(sl_call *call, const sl_graph *graph, const sl_node *node,
                             sl_status *st) {
    size_t count = (size_t)node->in_count + (size_t)node->out_count;
    sl_tensor **pointers = sl_calloc(count, sizeof(sl_tensor *) + sizeof(sl_tensor));
    *call = (sl_call){
        .node = node, .attr = node->attr, .symbols = graph->symbols, .st = st, .threads = 1};
    if (!pointers) return sl_no_memory(st);
    sl_tensor *copies = (sl_tensor *)(pointers + count);
    for (int i = 0; i < (int)count; i++) {
        const sl_value *value = i < node->in_count ? node->in[i] : node->out[i - node->in_count];
        if (!value) continue;
        copies[i] = value->tensor;
        pointers[i] = &copies[i];
    }
    call->in = (const sl_tensor *const *)pointers;
    call->out = pointers + node->in_count;
    call->in_count = node->in_count;
    call->out_count = node->out_count;
    return SL_OK;
}

void sl_planned_call_deinit(sl_call *call) { sl_free((void *)call->in); }

static bool shapes_can_be_known(const sl_node *node) {
    for (int i = 0; i < node->in_count; i++) {
        if (!node->in[i]) continue;
        const sl_tensor *operand = &node->in[i]->tensor;
        if (operand->rank == SL_UNKNOWN_RANK) return false;
        if (!operand->data && sl_port_at(node->op->inputs, i)->flags & SL_PORT_PARAMETER)
            return false;
    }
    return true;
}

static sl_code infer_types(sl_call *call) {
    const sl_op *op = call->node->op;
    sl_dtype shared = shared_type(call->node);
    for (int i = 0; i < call->out_count; i++) {
        const sl_port *port = sl_port_at(op->outputs, i);
        sl_dtype own = port->types ? (sl_dtype)__builtin_ctz(port->types) : SL_NONE;
        *call->out[i] =
            (sl_tensor){.dtype = port->flags & SL_PORT_T ? shared : own, .rank = SL_UNKNOWN_RANK};
    }
    return op->retype ? op->retype(call) : SL_OK;
}

static sl_code infer(sl_graph *graph, sl_call *call, bool fold) {
    const sl_op *op = call->node->op;
    SL_TRY(infer_types(call));
    bool shaped = shapes_can_be_known(call->node);
    if (shaped) {
        for (int i = 0; i < call->out_count; i++) call->out[i]->rank = 0;
        SL_TRY(op->reshape(call));
    }
    for (int i = 0; i < call->out_count; i++) {
        sl_tensor *out = call->out[i];
        *out = sl_tensor_shaped(out->dtype, out->rank, out->shape);
        if (sl_port_at(op->outputs, i)->flags & SL_PORT_RAGGED) out->layout = SL_RAGGED;
    }
    return shaped && fold ? sl_fold(graph, call) : SL_OK;
}

static bool holds_symbols(const sl_symbols *symbols, const sl_tensor *tensor) {
    if (!tensor->data || tensor->dtype != SL_I64) return false;
    for (int64_t i = sl_tensor_count(tensor); i-- > 0;)
        if (sl_dim_is_handle(symbols, ((const sl_dim *)tensor->data)[i])) return true;
    return false;
}

static sl_code update_outputs(sl_graph *graph, sl_node *node, bool fold, sl_status *st) {
    sl_call call;
    SL_TRY(sl_planned_call_init(&call, graph, node, st));
    sl_code code = infer(graph, &call, fold);
    for (int i = 0; code == SL_OK && i < node->out_count; i++) {
        sl_tensor_release(&node->out[i]->tensor);
        node->out[i]->tensor = *call.out[i];
        node->out[i]->symbolic = holds_symbols(graph->symbols, call.out[i]);
    }
    sl_planned_call_deinit(&call);
    return code != SL_OK && sl_symbols_failed(graph->symbols) ? sl_no_memory(st) : code;
}

bool sl_node_waits(const sl_node *node) {
    return node && node->op->flags & SL_OP_FOLDS_LATE && !node->out[0]->tensor.data &&
           sl_value_is_weight(node->in[0]);
}

sl_code sl_node_fold(sl_graph *graph, sl_node *node, sl_status *st) {
    return update_outputs(graph, node, true, st);
}

sl_code sl_node_infer(sl_graph *graph, sl_node *node, sl_status *st) {
    bool foldable = true;
    for (int i = 0; i < node->in_count; i++)
        foldable &=
            !node->in[i] || node->in[i]->tensor.data || sl_node_waits(node->in[i]->producer);
    for (int i = 0; i < node->in_count; i++) {
        if (!node->in[i] || !sl_node_waits(node->in[i]->producer)) continue;
        if (foldable || sl_port_at(node->op->inputs, i)->flags & SL_PORT_PARAMETER)
            SL_TRY(sl_node_fold(graph, node->in[i]->producer, st));
    }
    return update_outputs(graph, node, !sl_node_waits(node), st);
}

int sl_node_map_axis(const sl_graph *graph, const sl_node *node, int input, int axis) {
    sl_status st;
    sl_call call;
    if (!node->op->map_axis || !shapes_can_be_known(node)) return SL_AXIS_MIXED;
    if (sl_planned_call_init(&call, graph, node, &st) != SL_OK) {
        sl_symbols_fail(graph->symbols);
        return SL_AXIS_MIXED;
    }
    int mapped = node->op->map_axis(&call, input, axis);
    sl_planned_call_deinit(&call);
    return mapped;
}
