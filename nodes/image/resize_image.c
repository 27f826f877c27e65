#include <string.h>

#include "engine/alloc.h"
#include "engine/parallel.h"
#include "formats/image/picture.h"
#include "nodes/image/framing.h"
#include "nodes/image/ops.h"

static const double byte_ns = 0.5;

static sl_resampling resampling_of(const sl_call *call, const sl_framing *framing) {
    return sl_framing_apply(framing, call->in[0]->shape[1], call->in[0]->shape[2], 1);
}

static size_t picture_bytes(const sl_tensor *x) { return (size_t)(x->shape[1] * x->shape[2] * 3); }

/* A thread's scratch: the resampler's, and then room for a copy of a picture with its slack. */
static size_t share_bytes(const sl_call *call, const sl_resampling *how) {
    return sl_resample_scratch_bytes(how) +
           ((picture_bytes(call->in[0]) + SL_PIXELS_SLACK) / SL_ALIGNMENT + 1) * SL_ALIGNMENT;
}

static int team_of(const sl_call *call) {
    return (int)SL_MIN(call->threads, call->in[0]->shape[0]);
}

static sl_code check_sides(const sl_call *call) {
    const sl_tensor *x = call->in[0];
    for (int axis = 1; axis <= 2; axis++)
        if (sl_dim_known(call->symbols, x->shape[axis]) &&
            (x->shape[axis] < 1 || x->shape[axis] > SL_PICTURE_MAX_SIDE))
            return sl_fail(call->st, SL_INVALID_INPUT,
                           "the pictures have the shape %s; a side may have 1 to %d pixels",
                           sl_shape_text(call->symbols, x).text, SL_PICTURE_MAX_SIDE);
    return SL_OK;
}

static sl_dim planned_side(const sl_call *call, const sl_framing *framing, int axis) {
    const sl_dim *size = call->in[0]->shape + 1;
    if (sl_framing_size(framing)) return sl_framing_size(framing)[axis];
    if (!framing->steps.shorter_side) return size[axis];
    return sl_dim_div(call->symbols,
                      sl_dim_mul(call->symbols, framing->steps.shorter_side, size[axis]),
                      sl_dim_min(call->symbols, size[0], size[1]));
}

static sl_code reshape(sl_call *call) {
    sl_framing framing;
    SL_TRY(sl_framing_of(call, &framing));
    SL_TRY(sl_check_pictures(call));
    SL_TRY(check_sides(call));
    sl_shape_pictures(call, call->in[0]->shape[0], planned_side(call, &framing, 0),
                      planned_side(call, &framing, 1));
    if (call->symbols) return SL_OK;
    const sl_resampling how = resampling_of(call, &framing);
    call->scratch_bytes = share_bytes(call, &how) * (size_t)team_of(call);
    return SL_OK;
}

static void resize_rows(void *context, int64_t first, int64_t end, int thread) {
    const sl_call *call = context;
    const sl_resampling how = resampling_of(call, call->state);
    const size_t bytes = picture_bytes(call->in[0]);
    uint8_t *scratch = (uint8_t *)call->scratch + (size_t)thread * share_bytes(call, &how);
    for (int64_t row = first; row < end; row++) {
        const uint8_t *from = (const uint8_t *)call->in[0]->data + (size_t)row * bytes;
        uint8_t *to = (uint8_t *)call->out[0]->data + row * call->out[0]->strides[0];
        /* Where the input ends within the slack, a copy is read. */
        if ((size_t)(call->in[0]->shape[0] - 1 - row) * bytes < SL_PIXELS_SLACK)
            from = memcpy(scratch + sl_resample_scratch_bytes(&how), from, bytes);
        sl_resample(&how, to, from, scratch);
    }
}

static sl_code run(sl_call *call) {
    sl_parallel(team_of(call), call->in[0]->shape[0], byte_ns * (double)picture_bytes(call->in[0]),
                resize_rows, call);
    return SL_OK;
}

static const sl_port inputs[] = {{"picture", SL_TYPE(SL_U8)}, {0}};
static const sl_attribute attributes[] = {SL_FRAMING_ATTRIBUTES, {0}};

const sl_op sl_op_resize_image = {
    .name = "resize_image",
    .summary = "Resizes and crops RGB bytes of the shape [rows, height, width, 3], as Pillow does.",
    .inputs = inputs,
    .outputs = inputs,
    .attributes = attributes,
    .reshape = reshape,
    .map_axis = sl_pictures_map_axis,
    .prepare = sl_framing_prepare,
    .destroy = sl_free,
    .run = run,
};
