/* Attention, pooling, and packed tokens. Their offsets come from the host, which sizes the work. */
#include "nodes/nn/encoder.h"

#include "devices/opencl/bridge.h"
#include "nodes/nn/ops.h"

static int longest_row(const sl_tensor *offsets) {
    const int64_t *borders = offsets->data;
    int64_t longest = 0;
    for (int64_t r = 1; r < offsets->shape[0]; r++)
        longest = SL_MAX(longest, borders[r] - borders[r - 1]);
    return (int)longest;
}

static sl_cl_attention attention_of(const sl_call *call) {
    const sl_tensor *q = call->in[SL_ATTENTION_Q], *k = call->in[SL_ATTENTION_K];
    const sl_tensor *offsets = call->in[SL_ATTENTION_OFFSETS];
    const sl_tensor *key_bias = call->in[SL_ATTENTION_KEY_BIAS];
    const int width = (int)call->out[0]->shape[2];
    const int heads = (int)call->attr[SL_ATTENTION_HEADS].integer;
    const int keys = offsets ? longest_row(offsets) : (int)(k ? k : q)->shape[1];
    const bool first_only = call->attr[SL_ATTENTION_FIRST_ONLY].integer;
    return (sl_cl_attention){
        .scale = (float)call->attr[SL_ATTENTION_SCALE].real,
        .heads = heads,
        .depth = width / heads,
        .queries = offsets && !first_only ? keys : (int)q->shape[1],
        .keys = keys,
        .k_offset = k ? 0 : width,
        .v_offset = k ? 0 : 2 * width,
        .q_stride = (int)q->shape[2],
        .kv_stride = (int)(k ? k : q)->shape[2],
        .packed = offsets != NULL,
        .first_only = first_only,
        .zeroing = (int)call->attr[SL_ATTENTION_ZEROING].integer,
        .has_key_bias = key_bias != NULL,
        .key_bias_by_row = key_bias && (offsets || (key_bias->rank > 1 && key_bias->shape[0] > 1)),
        .has_bias = call->in[SL_ATTENTION_BIAS] != NULL,
    };
}

static void run_attention(sl_cl_job *job) {
    sl_cl_attention args = attention_of(job->call);
    sl_cl_view in[SL_ATTENTION_PORTS];
    for (int i = 0; i < SL_ATTENTION_PORTS; i++) in[i] = sl_cl_dense(job, sl_cl_in(job, i));
    if (!job->call->in[SL_ATTENTION_K])
        in[SL_ATTENTION_K] = in[SL_ATTENTION_V] = in[SL_ATTENTION_Q];
    int64_t strides[4];
    sl_broadcast_strides(&in[SL_ATTENTION_BIAS].tensor, 4, strides);
    for (int axis = 0; axis < 3; axis++) args.bias_strides[axis] = (int)strides[axis];
    const int64_t side = job->queue->stage->context->side;
    const int64_t rows = args.packed ? in[SL_ATTENTION_OFFSETS].tensor.shape[0] - 1
                                     : in[SL_ATTENTION_Q].tensor.shape[0];
    const int64_t groups = rows * args.heads * sl_cl_tiles(args.queries, side) *
                           sl_cl_tiles(args.depth, side * SL_CL_HELD_COLUMNS);
    SL_CL_LAUNCH(job->queue, ATTENTION, groups, args, sl_cl_out(job, 0).memory,
                 in[SL_ATTENTION_Q].memory, in[SL_ATTENTION_K].memory, in[SL_ATTENTION_V].memory,
                 in[SL_ATTENTION_KEY_BIAS].memory, in[SL_ATTENTION_BIAS].memory,
                 in[SL_ATTENTION_OFFSETS].memory);
}

static void run_pool(sl_cl_job *job) {
    enum { HIDDEN, MASK, OFFSETS };
    const sl_call *call = job->call;
    const sl_tensor *y = call->out[SL_POOL_Y], floats = sl_tensor_shaped(SL_F32, 2, y->shape);
    const sl_cl_pooling args = {.type = (int)y->dtype,
                                .mask_type = (int)call->in[MASK]->dtype,
                                .tokens = (int)call->in[MASK]->shape[1],
                                .width = (int)y->shape[1],
                                .packed = call->in_count > OFFSETS,
                                .first_only = call->attr[SL_POOL_MODE].integer == SL_POOL_CLS,
                                .normalize = (int)call->attr[SL_POOL_NORMALIZE].integer};
    SL_CL_LAUNCH(job->queue, POOL, y->shape[0], args, sl_cl_out(job, SL_POOL_Y).memory,
                 sl_cl_out(job, SL_POOL_RAW).memory, sl_cl_temporary(job, &floats).memory,
                 sl_cl_dense_in(job, HIDDEN), sl_cl_dense_in(job, MASK),
                 sl_cl_dense_in(job, OFFSETS));
}

static void pack(sl_cl_job *job, int places, int64_t tokens, int64_t row_step, bool token_step) {
    const sl_tensor *y = job->call->out[0];
    const sl_cl_pack args = {.type = (int)y->dtype,
                             .count = (int)sl_tensor_count(y),
                             .width = (int)sl_dim_product(NULL, y->shape + 2, y->rank - 2),
                             .tokens = (int)tokens,
                             .row_step = (int)row_step,
                             .token_step = token_step};
    SL_CL_LAUNCH(job->queue, PACK, sl_cl_groups(job->queue, args.count), args,
                 sl_cl_out(job, 0).memory, sl_cl_dense_in(job, 0), sl_cl_dense_in(job, places));
}

static void run_pack_tokens(sl_cl_job *job) {
    enum { X, MASK, PLACES };
    const sl_tensor *x = job->call->in[X];
    const int64_t leading = job->call->attr[0].integer, own_tokens = x->shape[leading - 1];
    pack(job, PLACES, job->call->in[MASK]->shape[1],
         leading == 2 && x->shape[0] > 1 ? own_tokens : 0, own_tokens > 1);
}

static void run_first_tokens(sl_cl_job *job) {
    enum { X, OFFSETS };
    const int64_t *offsets = job->call->in[OFFSETS]->data;
    for (int64_t row = 0; row < job->call->out[0]->shape[0]; row++) {
        if (offsets[row] < offsets[row + 1]) continue;
        sl_status_set(&job->queue->status, SL_INVALID_INPUT,
                      "a row has no tokens, and its first is read");
        return;
    }
    pack(job, OFFSETS, 1, 1, false);
}

#define ATTENTION SL_TYPE(SL_F32), SL_CL_HOW(run_attention, SL_CL_USES(ATTENTION))
#define POOL SL_CL_FLOATS, SL_CL_HOW(run_pool, SL_CL_USES(POOL))

const sl_bridge sl_cl_encoder_bridges[] = {
    {&sl_op_attention, ATTENTION},
    {&sl_op_packed_attention, ATTENTION},
    {&sl_op_pool, POOL},
    {&sl_op_packed_pool, POOL},
    {&sl_op_kept_tokens, SL_CL_TYPES, .on_host = true},
    {&sl_op_pack_tokens, SL_CL_TYPES, SL_CL_HOW(run_pack_tokens, SL_CL_USES(PACK))},
    {&sl_op_first_tokens, SL_CL_TYPES, SL_CL_HOW(run_first_tokens, SL_CL_USES(PACK))},
    {0},
};
