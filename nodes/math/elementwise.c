#include "nodes/math/elementwise.h"

#include "engine/graph.h"

const sl_port sl_float_input[] = {{"x", SL_FLOATS, SL_PORT_T}, {0}};
const sl_port sl_number_pair[] = {{"a", SL_NUMBERS, SL_PORT_T}, {"b", SL_NUMBERS, SL_PORT_T}, {0}};
const sl_port sl_same_output[] = {{"y", 0, SL_PORT_T}, {0}};
const sl_port sl_bool_output[] = {{"y", SL_TYPE(SL_BOOL), 0}, {0}};

static bool is_variadic(const sl_op *op) { return op->inputs[0].flags & SL_PORT_MANY; }

const sl_elementwise *sl_elementwise_f32(const sl_node *node) {
    if (node->op->run != sl_elementwise_run || node->out[0]->tensor.dtype != SL_F32) return NULL;
    if (is_variadic(node->op) && node->in_count != 2) return NULL;
    for (int i = 0; i < node->in_count; i++)
        if (node->in[i] && node->in[i]->tensor.dtype != SL_F32) return NULL;
    return node->op->detail;
}

static void choose_kernel(sl_broadcast *job, const sl_elementwise *what) {
    sl_dtype first = job->in[0]->dtype;
    bool float_beside = job->in[1] && sl_dtype_in(job->in[1]->dtype, SL_FLOATS);
    if (first != SL_F64 && sl_dtype_in(first, SL_FLOATS)) {
        job->type = SL_F32;
        job->kernel = what->f32;
        job->takes_scalar = what->takes_scalar;
    } else if (first == SL_F64 || float_beside) {
        job->type = SL_F64;
        job->kernel = what->f64;
    } else if (!sl_dtype_in(first, SL_TEXTS)) {
        job->type = SL_I64;
        job->kernel = what->i64;
    }
    if (job->kernel) return;
    job->type = SL_NONE;
    job->kernel = what->as_stored;
}

static bool run_job(const sl_call *call, const sl_elementwise *what, sl_broadcast job,
                    bool deriving) {
    job.block = (sl_block){.function = what->function,
                           .attr = call->attr,
                           .kernels = sl_variant_best(sl_elementwise_variants),
                           .symbols = call->symbols};
    if (deriving) {
        job.kernel = what->symbolic;
        return sl_broadcast_run(&job, 1);
    }
    choose_kernel(&job, what);
    job.element_ns = (what->costly ? 0.3 : 0.1) * (job.in[0]->dtype == SL_F32 ? 1 : 5);
    return sl_broadcast_run(&job, call->threads);
}

static bool run_all(const sl_call *call, bool deriving) {
    const sl_op *op = call->node->op;
    sl_broadcast job = {.out = call->out[0]};
    if (!is_variadic(op)) {
        for (int i = 0; i < call->in_count && i < SL_BLOCK_OPERANDS; i++) job.in[i] = call->in[i];
        return job.in[0] && run_job(call, op->detail, job, deriving);
    }
    if (call->in_count == 1) sl_tensor_copy(job.out, call->in[0]);
    for (int i = 1; i < call->in_count; i++) {
        job.in[0] = i == 1 ? call->in[0] : job.out;
        job.in[1] = call->in[i];
        if (!run_job(call, op->detail, job, deriving)) return false;
    }
    return true;
}

static sl_code outcome(const sl_call *call, bool done) {
    return done ? SL_OK : sl_fail(call->st, SL_INVALID_INPUT, "integer division by zero");
}

sl_code sl_elementwise_run(sl_call *call) { return outcome(call, run_all(call, false)); }

sl_code sl_elementwise_apply(const sl_call *call, const sl_op *op, const sl_tensor *out,
                             const sl_tensor *a, const sl_tensor *b) {
    return outcome(call, run_job(call, op->detail, (sl_broadcast){out, {a, b}}, false));
}

bool sl_elementwise_derive(sl_call *call) {
    const sl_elementwise *what = call->node->op->detail;
    for (int i = 0; i < call->in_count; i++)
        if (!call->in[i] || !call->in[i]->data || call->in[i]->dtype != SL_I64) return false;
    return what->symbolic && run_all(call, true);
}

sl_code sl_elementwise_reshape(sl_call *call) {
    SL_TRY(sl_same_shape(call));
    for (int i = 1; i < call->in_count; i++)
        if (call->in[i]) SL_TRY(sl_broadcast_shape(call, call->out[0], call->in[i]));
    return SL_OK;
}
