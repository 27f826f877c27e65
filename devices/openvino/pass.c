#include "devices/openvino/pass.h"

#include "devices/openvino/bridge.h"
#include "engine/alloc.h"
#include "nodes/nn/encoder.h"
#include "nodes/tensor/ops.h"
#include "nodes/text/ops.h"

/* The device counts in int32, and top_k needs twice the length of its axis. */
static const int64_t most_elements = INT32_MAX / 2;

bool sl_ov_pass_init(sl_ov_pass *pass, const sl_graph *graph, const sl_stage *stage) {
    int widest = 1;
    SL_EACH (node, stage->span.nodes)
        widest = SL_MAX(widest, (*node)->in_count + (*node)->out_count);
    *pass = (sl_ov_pass){graph, stage, NULL, sl_calloc(graph->values.count, sizeof(sl_tensor)),
                         sl_calloc((size_t)widest, sizeof(sl_tensor *))};
    for (size_t i = 0; pass->tensors && i < graph->values.count; i++) {
        pass->tensors[i] = graph->values.items[i]->tensor;
        if (!sl_value_constant(graph->values.items[i])) pass->tensors[i].buffer = NULL;
    }
    return pass->tensors && pass->operands;
}

static void drop(sl_ov_pass *pass, const sl_value *value) {
    if (!sl_value_constant(value)) sl_tensor_release(sl_ov_tensor(pass, value));
}

void sl_ov_pass_clear(sl_ov_pass *pass) {
    SL_EACH (input, pass->stage->span.inputs) drop(pass, *input);
    SL_EACH (node, pass->stage->span.nodes) {
        for (int i = 0; i < (*node)->out_count; i++) drop(pass, (*node)->out[i]);
    }
}

void sl_ov_pass_deinit(sl_ov_pass *pass) {
    sl_free(pass->tensors);
    sl_free(pass->operands);
}

bool sl_ov_computes(const sl_ov_pass *pass, const sl_node *node) {
    const sl_bridge *bridge = sl_device_bridge(pass->stage->device, node->op);
    return bridge && !bridge->on_host && !sl_node_is_folded(node) &&
           !sl_ov_is_chore(pass->stage->device, node);
}

bool sl_ov_makes(const sl_ov_pass *pass, const sl_value *value) {
    SL_EACH (input, pass->stage->span.inputs) {
        if (*input == value) return false;
    }
    return !sl_value_constant(value) && sl_ov_computes(pass, value->producer);
}

sl_call sl_ov_call(const sl_ov_pass *pass, const sl_node *node, sl_status *st) {
    for (int i = 0; i < node->in_count; i++) {
        sl_tensor *in = node->in[i] ? sl_ov_tensor(pass, node->in[i]) : NULL;
        pass->operands[i] = in && in->dtype != SL_NONE ? in : NULL;
    }
    for (int i = 0; i < node->out_count; i++)
        pass->operands[node->in_count + i] = sl_ov_tensor(pass, node->out[i]);
    return (sl_call){.node = node,
                     .attr = node->attr,
                     .in = (const sl_tensor *const *)pass->operands,
                     .out = pass->operands + node->in_count,
                     .in_count = node->in_count,
                     .out_count = node->out_count,
                     .symbols = pass->symbols,
                     .st = st,
                     .state = node->op == &sl_op_sizes ? pass->graph->symbols : NULL,
                     .threads = 1};
}

sl_code sl_ov_pass_take(sl_ov_pass *pass, size_t index, const sl_tensor *input, sl_status *st) {
    sl_tensor *taken = sl_ov_tensor(pass, pass->stage->span.inputs.items[index]);
    if (input->layout != SL_RAGGED) {
        *taken = sl_tensor_share(input);
        return SL_OK;
    }
    *taken = sl_tensor_shaped(input->dtype, input->rank, input->shape);
    SL_TRY(sl_tensor_allocate(taken, st));
    sl_tensor_pad(taken->data, input);
    return SL_OK;
}

static sl_code run_on_host(sl_call *call) {
    if (call->node->op == &sl_op_pad_ragged) {
        *call->out[0] = sl_tensor_share(call->in[0]);
        return SL_OK;
    }
    SL_TRY(sl_tensor_allocate(call->out[0], call->st));
    return sl_tensor_count(call->out[0]) ? call->node->op->run(call) : SL_OK;
}

static sl_code note_sizes(sl_ov_pass *pass, const sl_call *call) {
    for (int i = 0; i < call->in_count + call->out_count; i++) {
        const sl_tensor *tensor = pass->operands[i];
        if (!tensor || (i < call->in_count && sl_ov_is_parameter(call->node, i))) continue;
        pass->has_empty |= sl_tensor_count(tensor) == 0;
        if (sl_tensor_count(tensor) > most_elements)
            return sl_fail(call->st, SL_TOO_LARGE,
                           "a value of shape %s is too large for %s; the limit is %lld elements",
                           sl_shape_text(NULL, tensor).text, pass->stage->device->name,
                           (long long)most_elements);
    }
    return SL_OK;
}

static sl_code shape_results(sl_call *call) {
    const sl_node *node = call->node;
    for (int i = 0; i < node->in_count; i++)
        if (node->in[i] && !call->in[i] &&
            !(sl_port_at(node->op->inputs, i)->flags & SL_PORT_OPTIONAL))
            return sl_fail(call->st, SL_INVALID_INPUT, "input '%s' is missing", node->in[i]->name);
    for (int i = 0; i < node->out_count; i++)
        *call->out[i] = (sl_tensor){.dtype = node->out[i]->tensor.dtype};
    SL_TRY(node->op->reshape(call));
    for (int i = 0; i < node->out_count; i++) sl_tensor_attach(call->out[i], NULL);
    return SL_OK;
}

/* Working memory, on the assumption that the device frees a value after its last reader. */
typedef struct {
    const sl_ov_pass *pass;
    sl_symbol_lookup *lookup; /* NULL for the pass's own shapes */
    void *context;
    int64_t live;
} ledger;

static int64_t size_at(const ledger *book, const sl_value *value, int axis) {
    int64_t size = 0;
    if (!book->lookup) return sl_ov_tensor(book->pass, value)->shape[axis];
    return sl_dim_evaluate(book->pass->graph->symbols, value->tensor.shape[axis], book->lookup,
                           book->context, &size)
               ? size
               : 0;
}

static int64_t bytes_of(const ledger *book, const sl_value *value) {
    const sl_dtype dtype = value->tensor.dtype;
    int64_t bytes = (int64_t)sl_dtype_size(dtype == SL_BOOL || dtype == SL_I64 ? dtype : SL_F32);
    for (int a = 0; a < value->tensor.rank; a++)
        bytes = sl_dim_mul(NULL, bytes, size_at(book, value, a));
    return bytes;
}

/* Unlike the CPU, a device may hold all of attention's scores at once. */
static int64_t scratch_of(const ledger *book, const sl_node *node) {
    if (node->op != &sl_op_attention) return 0;
    const sl_value *q = node->in[SL_ATTENTION_Q], *k = node->in[SL_ATTENTION_K];
    const sl_dim factors[] = {size_at(book, q, 0), node->attr[SL_ATTENTION_HEADS].integer,
                              size_at(book, q, 1), size_at(book, k ? k : q, 1), sizeof(float)};
    return sl_dim_product(NULL, factors, SL_COUNT_OF(factors));
}

static bool is_last_read(const sl_ov_pass *pass, const sl_node *node, int input) {
    const sl_value *value = node->in[input];
    if (!value || !value->producer || value->exported || !sl_ov_makes(pass, value)) return false;
    for (int i = 0; i < input; i++)
        if (node->in[i] == value) return false;
    SL_EACH (reader, value->readers) { /* results are numbered in the order of their making */
        if ((*reader)->out[0]->id > node->out[0]->id) return false;
    }
    return true;
}

/* Returns the bytes in use while the node runs. */
static int64_t enter(ledger *book, const sl_node *node) {
    for (int i = 0; i < node->out_count; i++)
        book->live = sl_dim_add(NULL, book->live, bytes_of(book, node->out[i]));
    const int64_t in_use = sl_dim_add(NULL, book->live, scratch_of(book, node));
    for (int i = 0; i < node->in_count; i++)
        if (is_last_read(book->pass, node, i)) book->live -= bytes_of(book, node->in[i]);
    return in_use;
}

static sl_code run_node(sl_ov_pass *pass, ledger *book, const sl_node *node, int64_t limit_bytes,
                        sl_status *st) {
    sl_call call = sl_ov_call(pass, node, st);
    SL_TRY(shape_results(&call));
    if (node->op != &sl_op_pad_ragged)
        SL_TRY(sl_check_working_memory(enter(book, node), limit_bytes, st));
    return sl_ov_computes(pass, node) ? note_sizes(pass, &call) : run_on_host(&call);
}

sl_code sl_ov_pass_run(sl_ov_pass *pass, int64_t limit_bytes, sl_status *st) {
    ledger book = {pass};
    pass->has_empty = false;
    SL_EACH (node, pass->stage->span.nodes) {
        if (sl_node_is_folded(*node)) continue;
        const sl_ov_chore *chore = sl_ov_chore_of(pass->chores, *node);
        if (chore)
            SL_TRY(sl_ov_chore_run(chore, pass->tensors, limit_bytes, st));
        else if (run_node(pass, &book, *node, limit_bytes, st) != SL_OK)
            return sl_context(st, "node '%s'", (*node)->name);
    }
    return SL_OK;
}

int64_t sl_ov_peak_bytes(const sl_ov_pass *pass, sl_symbol_lookup *lookup, void *context) {
    ledger book = {pass, lookup, context};
    int64_t peak = 0;
    SL_EACH (node, pass->stage->span.nodes) {
        const int64_t in_use = sl_ov_computes(pass, *node) ? enter(&book, *node) : 0;
        peak = SL_MAX(peak, in_use);
    }
    return peak;
}
