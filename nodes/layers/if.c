/* A choice between two subgraphs that each batch makes. A replica keeps a frame for each branch
 * that it has taken. */
#include "engine/alloc.h"
#include "engine/executor.h"
#include "nodes/layers/ops.h"

enum { BRANCHES = 2 };

typedef struct {
    sl_span span;
    sl_program *program; /* NULL for a branch that is invalid */
    size_t first_input;
} branch;

sl_code sl_if_check_condition(sl_symbols *symbols, const sl_tensor *condition, sl_status *st) {
    if (condition->dtype == SL_BOOL &&
        !sl_dim_differ(symbols, sl_dim_product(symbols, condition->shape, condition->rank), 1))
        return SL_OK;
    return sl_fail(st, SL_INVALID_INPUT, "the condition is %s %s; expected one bool",
                   sl_dtype_name(condition->dtype), sl_shape_text(symbols, condition).text);
}

/* What a branch gives; the other's for one that gives nothing. */
static const sl_tensor *result_of(const sl_node *node, int taken, int output) {
    const sl_graph *graph = node->subgraphs[node->subgraphs[taken] ? taken : !taken];
    return &graph->outputs.items[output].value->tensor;
}

/* Outputs have what the branches agree on. That needs no operand's shape, so it is done here. */
static sl_code retype(sl_call *call) {
    for (int i = 0; i < call->out_count; i++) {
        const sl_tensor *no = result_of(call->node, false, i),
                        *yes = result_of(call->node, true, i);
        if (no->dtype != yes->dtype)
            return sl_fail(call->st, SL_INVALID_INPUT,
                           "output %d is %s in then_branch and %s in else_branch", i,
                           sl_dtype_name(yes->dtype), sl_dtype_name(no->dtype));
        sl_tensor *out = call->out[i];
        out->dtype = yes->dtype;
        out->rank = no->rank == yes->rank ? yes->rank : SL_UNKNOWN_RANK;
        for (int axis = 0; axis < out->rank; axis++)
            out->shape[axis] = no->shape[axis] == yes->shape[axis]
                                   ? yes->shape[axis]
                                   : sl_dim_fresh(call->symbols, "branch");
    }
    return SL_OK;
}

static sl_code prepare(sl_call *call) {
    branch *branches = call->state = sl_calloc(BRANCHES, sizeof *branches);
    if (!branches) return sl_no_memory(call->st);
    size_t first_input = SL_IF_CAPTURED;
    for (int i = 0; i < BRANCHES; i++) {
        sl_graph *graph = call->node->subgraphs[i];
        branch *b = &branches[i];
        if (!graph) continue;
        b->first_input = first_input;
        first_input += graph->inputs.count;
        if (!sl_span_init_whole(&b->span, graph)) return sl_no_memory(call->st);
        /* Only a program that consumes its graph has locals. */
        SL_TRY(call->locals ? sl_program_create_consuming(graph, &b->span, &b->program, call->st)
                            : sl_program_create(graph, &b->span, &b->program, call->st));
    }
    return SL_OK;
}

static void destroy(void *state) {
    branch *branches = state;
    for (int i = 0; i < BRANCHES; i++) {
        sl_program_destroy(branches[i].program);
        sl_span_deinit(&branches[i].span);
    }
    sl_free(branches);
}

static void each_weight(const void *state, sl_buffer_visitor *visit, void *context) {
    const branch *branches = state;
    for (int i = 0; i < BRANCHES; i++)
        if (branches[i].program) sl_program_each_weight(branches[i].program, visit, context);
}

typedef struct {
    sl_frame *frame;
    sl_tensor tensors[]; /* its inputs, then its outputs */
} replica;

static void destroy_replica(void *kept) {
    sl_frame_destroy(((replica *)kept)->frame);
    sl_free(kept);
}

static replica *replica_of(sl_call *call, const branch *b) {
    void **kept = sl_call_local(call, b, destroy_replica);
    const size_t count = b->span.inputs.count + b->span.outputs.count;
    if (kept && !*kept) *kept = sl_calloc(1, sizeof(replica) + count * sizeof(sl_tensor));
    replica *own = kept ? *kept : NULL;
    if (own && !own->frame) own->frame = sl_frame_create(b->program, INT64_MAX);
    return own && own->frame ? own : NULL;
}

static sl_code run(sl_call *call) {
    SL_TRY(sl_if_check_condition(NULL, call->in[SL_IF_CONDITION], call->st));
    const branch *b =
        (const branch *)call->state + (sl_tensor_integer(call->in[SL_IF_CONDITION], 0) != 0);
    if (!b->program)
        return sl_fail(call->st, SL_INVALID_INPUT, "%s", call->attr[SL_IF_PROBLEM].text);
    replica *own = replica_of(call, b);
    if (!own) return sl_no_memory(call->st);
    sl_tensor *in = own->tensors, *out = in + b->span.inputs.count;
    for (size_t i = 0; i < b->span.inputs.count; i++) {
        const sl_tensor *given = call->in[b->first_input + i];
        in[i] = given ? *given : (sl_tensor){0};
    }
    SL_TRY(sl_frame_run_inside(own->frame, call, in, out));
    for (int i = 0; i < call->out_count; i++) *call->out[i] = out[i];
    return SL_OK;
}

const sl_op sl_op_if = {
    .name = "if",
    .summary = "Runs one of two subgraphs.",
    .inputs = (const sl_port[]){{"condition", SL_TYPE(SL_BOOL)},
                                {"captured", SL_ANY_TYPE, SL_PORT_MANY | SL_PORT_OPTIONAL},
                                {0}},
    .outputs = (const sl_port[]){{"y", 0, SL_PORT_MANY}, {0}},
    .attributes =
        (const sl_attribute[]){
            [SL_IF_PROBLEM] = {"problem", SL_ATTR_TEXT, "Why one of the branches cannot run."},
            {0},
        },
    .flags = SL_OP_INTERNAL | SL_OP_ALLOCATES | SL_OP_UNIQUE,
    .retype = retype,
    .reshape = retype,
    .prepare = prepare,
    .destroy = destroy,
    .each_weight = each_weight,
    .run = run,
};
