#include "nodes/image/framing.h"

#include <string.h>

#include "engine/alloc.h"
#include "formats/image/picture.h"

const char *const sl_filter_names[] = {
    [SL_BILINEAR] = "bilinear", [SL_BICUBIC] = "bicubic", [SL_LANCZOS] = "lanczos", NULL};
const char *const sl_crop_roundings[] = {"down", "even", NULL};

sl_code sl_preprocessor_of(const sl_call *call, sl_preprocessor *out_steps) {
    const sl_attr *path = &call->attr[SL_FRAMING_PREPROCESSOR];
    *out_steps = sl_preprocessor_defaults;
    return path->given ? sl_preprocessor_read(path->text, out_steps, call->st) : SL_OK;
}

sl_code sl_check_pictures(const sl_call *call) {
    const sl_tensor *x = call->in[0];
    if (x->rank == 4 && !sl_dim_differ(call->symbols, x->shape[3], 3)) return SL_OK;
    return sl_fail(call->st, SL_INVALID_INPUT,
                   "the pictures have the shape %s; expected [rows, height, width, 3]",
                   sl_shape_text(call->symbols, x).text);
}

static sl_code read_size(const sl_call *call, int index, const char *name, int64_t out_size[2]) {
    const sl_attr *size = &call->attr[index];
    if (!size->given) return SL_OK;
    bool valid = size->count == 1 || size->count == 2;
    for (int i = 0; valid && i < 2; i++) {
        out_size[i] = size->integers[i % size->count];
        valid = out_size[i] >= 1 && out_size[i] <= SL_PICTURE_MAX_SIDE;
    }
    if (valid) return SL_OK;
    return sl_fail(call->st, SL_INVALID_INPUT, "'%s' must be one or two numbers from 1 to %d", name,
                   SL_PICTURE_MAX_SIDE);
}

sl_code sl_framing_of(const sl_call *call, sl_framing *out_framing) {
    if (call->state) {
        *out_framing = *(const sl_framing *)call->state;
        return SL_OK;
    }
    const sl_attr *attr = call->attr;
    sl_preprocessor *steps = &out_framing->steps;
    SL_TRY(sl_preprocessor_of(call, steps));
    SL_TRY(read_size(call, SL_FRAMING_RESIZE, "resize", steps->resize));
    SL_TRY(read_size(call, SL_FRAMING_CROP, "crop", steps->crop));
    if (attr[SL_FRAMING_RESIZE].given)
        steps->shorter_side = attr[SL_FRAMING_RESIZE].count == 1 ? steps->resize[0] : 0;
    if (steps->shorter_side) steps->resize[0] = steps->resize[1] = 0;
    if (attr[SL_FRAMING_CROP_ROUNDING].given)
        steps->crop_to_even = attr[SL_FRAMING_CROP_ROUNDING].integer;
    out_framing->filter = (sl_filter)attr[SL_FRAMING_FILTER].integer;
    for (int i = 0; !attr[SL_FRAMING_FILTER].given && sl_filter_names[i]; i++)
        if (strcmp(sl_filter_names[i], steps->filter) == 0) out_framing->filter = (sl_filter)i;
    return SL_OK;
}

sl_code sl_framing_prepare(sl_call *call) {
    sl_framing framing;
    SL_TRY(sl_framing_of(call, &framing));
    call->state = sl_alloc(sizeof framing);
    if (!call->state) return sl_no_memory(call->st);
    *(sl_framing *)call->state = framing;
    return SL_OK;
}

const int64_t *sl_framing_size(const sl_framing *framing) {
    const sl_preprocessor *steps = &framing->steps;
    return steps->crop[0] ? steps->crop : steps->resize[0] ? steps->resize : NULL;
}

/* Negative where the crop is the larger. */
static int64_t margin_of(int64_t excess, bool to_even) {
    if (excess % 2 == 0) return excess / 2;
    const int64_t below = (excess - 1) / 2;
    /* torchvision pads first, with the lesser half before the picture. */
    return below + (to_even && (excess < 0 || below % 2 != 0));
}

static sl_resample_axis frame_axis(const sl_preprocessor *steps, int axis, const int64_t size[2]) {
    sl_resample_axis framed = {size[axis], size[axis]};
    if (steps->resize[axis]) framed.resized = steps->resize[axis];
    if (steps->shorter_side)
        framed.resized = steps->shorter_side * size[axis] / SL_MIN(size[0], size[1]);
    framed.crop = steps->crop[axis] ? steps->crop[axis] : framed.resized;
    framed.crop_start = margin_of(framed.resized - framed.crop, steps->crop_to_even);
    return framed;
}

sl_resampling sl_framing_apply(const sl_framing *framing, int64_t height, int64_t width,
                               int orientation) {
    const bool transposed = orientation > 4;
    const int64_t upright[] = {transposed ? width : height, transposed ? height : width};
    sl_resampling how = {frame_axis(&framing->steps, 1, upright),
                         frame_axis(&framing->steps, 0, upright), transposed, framing->filter};
    /* Each four orientations mirror nothing, x, both and y. */
    const int mirroring = (orientation - 1) % 4;
    how.x.mirrored = mirroring == 1 || mirroring == 2;
    how.y.mirrored = mirroring >= 2;
    return how;
}

void sl_shape_pictures(sl_call *call, sl_dim rows, sl_dim height, sl_dim width) {
    *call->out[0] = sl_tensor_shaped(SL_U8, 4, (sl_dim[]){rows, height, width, 3});
}

int sl_pictures_map_axis(const sl_call *call, int input, int axis) {
    (void)call, (void)input;
    return axis == 0 ? 0 : SL_AXIS_MIXED;
}
