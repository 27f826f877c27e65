#include "kernels/nn/onednn.h"
#include "kernels/spatial/blocked.h"
#include "nodes/nn/weights.h"
#include "nodes/spatial/blocks.h"
#include "nodes/spatial/conv.h"
#include "nodes/tensor/common.h"

static int block_of(const sl_call *call) { return (int)call->attr[SL_CONV_BLOCK].integer; }

static sl_code resolve(const sl_call *call, sl_conv *out_conv, sl_tensor *out_shape) {
    const sl_conv_shape s = sl_filters_shape(call, false);
    sl_tensor x = *call->in[SL_CONV_X];
    *out_conv = (sl_conv){.shape = s, .images = x.shape[0], .x.data = x.data};
    if (x.rank == SL_BLOCKED_RANK) {
        const sl_tensor last = sl_shape_without_blocks(&x, s.groups * s.channels);
        x = sl_move_channels(&last, false);
    }
    sl_dim filters;
    SL_TRY(sl_filters_check(call, &x, false, &filters));
    SL_TRY(
        sl_sliding_resolve(call, &x, call->in[SL_CONV_WEIGHTS]->shape + 2, false, out_conv->axes));
    const sl_tensor first = sl_sliding_result(&x, filters, out_conv->axes);
    const sl_tensor last = sl_move_channels(&first, true);
    *out_shape = sl_shape_in_blocks(&last, filters, block_of(call));
    sl_conv_describe_operands(call, out_conv);
    return SL_OK;
}

static sl_code reshape(sl_call *call) {
    sl_conv conv;
    sl_tensor y;
    SL_TRY(resolve(call, &conv, &y));
    SL_TRY(sl_conv_give_shape(call, &y));
    if (call->state && sl_tensor_count(&y))
        call->scratch_bytes = sl_blocked_scratch_bytes(call->state, &conv);
    return SL_OK;
}

static sl_code prepare(sl_call *call) {
    sl_conv conv = {.shape = sl_filters_shape(call, false)};
    sl_conv_describe_operands(call, &conv);
    sl_blocked_weights *weights;
    SL_TRY(sl_blocked_weights_create(
        &conv, block_of(call), (int)call->attr[SL_CONV_WINOGRAD].integer, &weights, call->st));
    call->state = weights;
    call->absorbed |= 1u << SL_CONV_WEIGHTS;
    return SL_OK;
}

static void destroy(void *state) { sl_blocked_weights_destroy(state); }

static void each_weight(const void *state, sl_buffer_visitor *visit, void *context) {
    sl_blocked_weights_each(state, visit, context);
}

static sl_code run(sl_call *call) {
    sl_conv conv;
    sl_tensor y;
    SL_TRY(resolve(call, &conv, &y));
    conv.y = call->out[0]->data;
    conv.cache = sl_call_gemm_cache(call);
    conv.scratch = call->scratch;
    return conv.cache ? sl_blocked_run(call->state, &conv, call->st) : sl_no_memory(call->st);
}

bool sl_conv_reads_planes(const sl_node *node) {
    const sl_dim *w = node->in[SL_CONV_WEIGHTS]->tensor.shape;
    return sl_blocked_reads_planes((sl_conv_shape){node->attr[SL_CONV_GROUPS].integer, w[0], w[1]});
}

int sl_conv_block(const sl_node *node) {
    const int block = sl_dnnl_block();
    const sl_tensor *in[] = {&node->in[SL_CONV_X]->tensor, &node->in[SL_CONV_WEIGHTS]->tensor};
    sl_status st;
    const sl_call call = {node, node->attr, in, .in_count = 2, .st = &st};
    const sl_tensor x = sl_move_channels(in[0], false);
    sl_conv conv = {.shape = sl_filters_shape(&call, false)};
    const bool fast = sl_blocked_fits(conv.shape, block) &&
                      sl_sliding_resolve(&call, &x, in[1]->shape + 2, false, conv.axes) == SL_OK &&
                      sl_blocked_is_fast(&conv, block);
    return fast ? block : 0;
}

const sl_op sl_op_blocked_conv = {
    .name = "conv",
    .summary = "A convolution with constant weights, on blocks of channels.",
    .inputs = (const sl_port[]){{"x", SL_TYPE(SL_F32), SL_PORT_T}, SL_FUSED_CONV_PORTS, {0}},
    .outputs = sl_data_output,
    .attributes = sl_fused_conv_attributes,
    .flags = SL_OP_INTERNAL,
    .reshape = reshape,
    .map_axis = sl_conv_map_axis,
    .prepare = prepare,
    .destroy = destroy,
    .each_weight = each_weight,
    .run = run,
};
