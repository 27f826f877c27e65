/* Between [images, height, width, channels] and the layout of kernels/spatial/blocked.h. */
#include "nodes/spatial/blocks.h"

#include "nodes/tensor/common.h"

enum { BLOCK, CHANNELS };

static const sl_port inputs[] = {{"x", SL_TYPE(SL_F32), SL_PORT_T | SL_PORT_STRIDED}, {0}};
static const sl_attribute attributes[] = {
    {"block", SL_ATTR_INTEGER, "The channels that lie side by side."},
    {"channels", SL_ATTR_INTEGER, "All of them."},
    {0},
};

static bool makes_blocks(const sl_call *call) { return call->node->op == &sl_op_to_blocks; }

sl_tensor sl_shape_in_blocks(const sl_tensor *last, int64_t channels, int64_t block) {
    const sl_dim *s = last->shape;
    return sl_tensor_shaped(last->dtype, SL_BLOCKED_RANK,
                            (sl_dim[]){s[0], (channels + block - 1) / block, s[1], s[2], block});
}

sl_tensor sl_shape_without_blocks(const sl_tensor *blocked, int64_t channels) {
    const sl_dim *s = blocked->shape;
    return sl_tensor_shaped(blocked->dtype, SL_BLOCKED_RANK - 1,
                            (sl_dim[]){s[0], s[2], s[3], channels});
}

static sl_code reshape(sl_call *call) {
    const int64_t channels = call->attr[CHANNELS].integer;
    const sl_tensor y = makes_blocks(call)
                            ? sl_shape_in_blocks(call->in[0], channels, call->attr[BLOCK].integer)
                            : sl_shape_without_blocks(call->in[0], channels);
    return sl_give_shape(call, &y);
}

static int map_axis(const sl_call *call, int input, int axis) {
    (void)call, (void)input;
    return axis == 0 ? 0 : SL_AXIS_MIXED;
}

/* Copies `count` blocks of `lanes` from lane `first` on. With a step of 0, all those lanes get the
 * channel before them. */
static void move(const sl_call *call, int64_t first, int64_t count, int64_t lanes, int64_t step) {
    if (!count || !lanes) return;
    const bool makes = makes_blocks(call);
    const int64_t block = call->attr[BLOCK].integer;
    sl_tensor blocked = makes ? *call->out[0] : *call->in[0], plain = blocked;
    const sl_tensor *last = makes ? call->in[0] : call->out[0];
    const int64_t *s = last->strides;
    const int64_t strides[] = {s[0], block * s[3], s[1], s[2], step * s[3]};
    blocked.data = sl_element_at(&blocked, first / block * blocked.strides[1] +
                                               first % block * blocked.strides[4]);
    plain.data = sl_element_at(last, (first + step - 1) * s[3]);
    blocked.shape[1] = plain.shape[1] = count;
    blocked.shape[4] = plain.shape[4] = lanes;
    for (int a = 0; a < SL_BLOCKED_RANK; a++) plain.strides[a] = strides[a];
    sl_move_elements(call, makes ? &blocked : &plain, makes ? &plain : &blocked);
}

static sl_code run(sl_call *call) {
    const int64_t channels = call->attr[CHANNELS].integer, block = call->attr[BLOCK].integer;
    const int64_t rest = channels % block;
    move(call, 0, channels / block, block, 1);
    move(call, channels - rest, 1, rest, 1);
    if (rest && makes_blocks(call)) move(call, channels, 1, block - rest, 0);
    return SL_OK;
}

#define REORDER(name_, summary_)                                                                   \
    const sl_op sl_op_##name_ = {                                                                  \
        .name = #name_,                                                                            \
        .summary = (summary_),                                                                     \
        .inputs = inputs,                                                                          \
        .outputs = sl_data_output,                                                                 \
        .attributes = attributes,                                                                  \
        .flags = SL_OP_INTERNAL,                                                                   \
        .reshape = reshape,                                                                        \
        .map_axis = map_axis,                                                                      \
        .run = run,                                                                                \
    }

REORDER(to_blocks, "Cuts the channels into blocks.");
REORDER(from_blocks, "Joins blocks of channels again.");
