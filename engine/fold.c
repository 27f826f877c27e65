#include "engine/fold.h"

#include "engine/locals.h"

/* Shapes are short lists; anything longer is data. */
enum { MOST_SYMBOLIC_BYTES = 4096 };

typedef enum { NOT_AT_ALL, BY_RUNNING, BY_READING_SHAPES, BY_DERIVING } way;

static way choose_way(const sl_node *node) {
    const sl_op *op = node->op;
    if (op->flags & SL_OP_READS_SHAPE) return BY_READING_SHAPES;
    bool movable = true;
    for (int i = 0; i < node->in_count; i++) {
        const sl_value *operand = node->in[i];
        if (operand && !operand->tensor.data) return NOT_AT_ALL;
        if (operand && operand->symbolic)
            movable &= (op->flags & SL_OP_MOVES) && (sl_port_at(op->inputs, i)->flags & SL_PORT_T);
    }
    return movable ? BY_RUNNING : op->derive ? BY_DERIVING : NOT_AT_ALL;
}

/* The outputs' size, or -1 while it is open. */
static int64_t output_bytes(const sl_call *call) {
    int64_t bytes = 0;
    for (int i = 0; i < call->out_count; i++) {
        const sl_tensor *out = call->out[i];
        if (out->rank == SL_UNKNOWN_RANK || out->layout == SL_RAGGED) return -1;
        for (int axis = 0; axis < out->rank; axis++)
            if (!sl_dim_known(call->symbols, out->shape[axis])) return -1;
        bytes = sl_dim_add(NULL, bytes, sl_tensor_bytes(out));
    }
    return bytes;
}

static sl_code allocate_outputs(sl_call *call) {
    for (int i = 0; i < call->out_count; i++) SL_TRY(sl_tensor_allocate(call->out[i], call->st));
    return SL_OK;
}

/* Strings that run only borrowed would not outlive their operand. */
static sl_code own_texts(sl_call *call) {
    for (int i = 0; i < call->out_count; i++) {
        sl_tensor owned;
        if (!sl_dtype_in(call->out[i]->dtype, SL_TEXTS)) continue;
        SL_TRY(sl_tensor_clone(call->out[i], &owned, call->st));
        sl_tensor_release(call->out[i]);
        *call->out[i] = owned;
    }
    return SL_OK;
}

static sl_code run_prepared(sl_call *call, bool empty) {
    const sl_op *op = call->node->op;
    if (!(op->flags & SL_OP_ALLOCATES)) {
        SL_TRY(op->reshape(call));
        SL_TRY(allocate_outputs(call));
        if (empty) return SL_OK;
    }
    sl_buffer *scratch = sl_buffer_create(call->scratch_bytes);
    if (!scratch) return sl_no_memory(call->st);
    call->scratch = scratch->data;
    sl_code code = op->run(call);
    sl_buffer_release(scratch);
    return code == SL_OK ? own_texts(call) : code;
}

static sl_code run(sl_call call, bool with_symbols, bool empty) {
    const sl_op *op = call.node->op;
    sl_locals locals = {0};
    sl_tally tally = {0};
    call.locals = &locals;
    call.tally = &tally;
    sl_code code = op->prepare ? op->prepare(&call) : SL_OK;
    if (!with_symbols) call.symbols = NULL;
    if (code == SL_OK) code = run_prepared(&call, empty);
    sl_locals_deinit(&locals);
    if (call.state && op->destroy) op->destroy(call.state);
    return code;
}

static void drop_data(sl_call *call) {
    for (int i = 0; i < call->out_count; i++) {
        sl_buffer_release(call->out[i]->buffer);
        call->out[i]->buffer = NULL;
        call->out[i]->data = NULL;
    }
}

sl_code sl_fold(sl_graph *graph, sl_call *call) {
    way how = choose_way(call->node);
    if (how == NOT_AT_ALL) return SL_OK;
    while (graph->outer) graph = graph->outer; /* subgraphs draw on its credit */
    int64_t bytes = output_bytes(call);
    if (bytes < 0 || bytes > graph->folding_credit) return SL_OK;
    for (int i = 0; bytes > MOST_SYMBOLIC_BYTES && i < call->in_count; i++)
        if (call->in[i] && call->node->in[i]->symbolic) return SL_OK;
    graph->folding_credit -= bytes;

    sl_code code = how == BY_DERIVING ? allocate_outputs(call)
                                      : run(*call, how == BY_READING_SHAPES, bytes == 0);
    if (code != SL_OK || (how == BY_DERIVING && !call->node->op->derive(call))) drop_data(call);
    return code;
}
