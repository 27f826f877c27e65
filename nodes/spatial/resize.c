/* Resizes one axis after another, those that shrink first, so that nothing in between is larger
 * than both the input and the result. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "engine/alloc.h"
#include "engine/graph.h"
#include "kernels/math/convert.h"
#include "kernels/spatial/interpolate.h"
#include "nodes/spatial/ops.h"
#include "nodes/tensor/common.h"

enum { X, ROI, SCALES, SIZES };
enum { AXES, MODE, GRID, NEAREST, POLICY, ANTIALIAS, EXCLUDE_OUTSIDE, CUBIC_A, EXTRAPOLATION };
enum { STRETCH, NOT_LARGER, NOT_SMALLER };

static const sl_port inputs[] = {
    {"x", SL_NUMBERS | SL_TYPE(SL_BOOL), SL_PORT_T},
    {"roi", SL_NUMBERS, SL_PORT_OPTIONAL | SL_PORT_PARAMETER},
    {"scales", SL_NUMBERS, SL_PORT_OPTIONAL | SL_PORT_PARAMETER},
    SL_LIST_PORT("sizes", SL_PORT_OPTIONAL | SL_PORT_SIZE),
    {0},
};

#define CHOICES(...) .choices = ((const char *const[]){__VA_ARGS__, NULL})

static const sl_attribute attributes[] = {
    {"axes", SL_ATTR_INTEGERS, "Those that roi, scales and sizes speak of; all by default."},
    {"mode", SL_ATTR_CHOICE, "How inputs are blended.", CHOICES("nearest", "linear", "cubic")},
    {"coordinate_transformation_mode", SL_ATTR_CHOICE, "Where an output lies among the inputs.",
     CHOICES("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
             "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize")},
    {"nearest_mode", SL_ATTR_CHOICE,
     "How a place is rounded; simple is ceil where an axis shrinks, else floor.",
     CHOICES("round_prefer_floor", "round_prefer_ceil", "floor", "ceil", "simple")},
    {"keep_aspect_ratio_policy", SL_ATTR_CHOICE,
     "Other than stretch, one scale for all axes, with sizes as a bound.",
     CHOICES("stretch", "not_larger", "not_smaller")},
    {"antialias", SL_ATTR_BOOL, "Widen the linear or cubic filter where an axis shrinks."},
    {"exclude_outside", SL_ATTR_BOOL, "Taps past an edge count for nothing, not as the edge."},
    {"cubic_coeff_a", SL_ATTR_REAL, "The cubic filter's coefficient.", {.real = -0.75}},
    {"extrapolation_value", SL_ATTR_REAL, "What tf_crop_and_resize gives outside the input."},
    {0},
};

typedef struct {
    sl_interpolation_method method;
    int count;
    int64_t listed[SL_MAX_RANK];             /* the axes that the parameters speak of */
    sl_interpolation_axis axes[SL_MAX_RANK]; /* all; while planning, only their sizes hold */
    sl_tensor y;
} plan;

/* Exporters write an empty list for one that is left out. */
static const sl_tensor *given(const sl_call *call, int input) {
    return call->in[input] && sl_tensor_count(call->in[input]) ? call->in[input] : NULL;
}

static sl_code check_length(const sl_call *call, int input, int count) {
    const sl_tensor *list = given(call, input);
    if (list && list->rank <= 1 && sl_tensor_count(list) == count) return SL_OK;
    return sl_fail(call->st, SL_INVALID_INPUT,
                   "'%s' has %" PRId64 " numbers; expected a list of %d", inputs[input].name,
                   list ? sl_tensor_count(list) : 0, count);
}

static sl_code read_axes(const sl_call *call, plan *p) {
    const sl_attr *axes = &call->attr[AXES];
    const int rank = call->in[X]->rank;
    unsigned set;
    for (int a = 0; a < rank; a++) {
        const sl_dim size = call->in[X]->shape[a];
        p->axes[a] = (sl_interpolation_axis){size, size, 1, 1, 0, 1};
        p->listed[a] = a;
    }
    p->count = axes->count ? axes->count : rank;
    return sl_resolve_axes(call, "axes", axes->integers, axes->count, rank, p->listed, &set);
}

static sl_code read_crop(const sl_call *call, plan *p) {
    if (p->method.grid != SL_GRID_TF_CROP_AND_RESIZE) return SL_OK;
    SL_TRY(check_length(call, ROI, 2 * p->count));
    for (int i = 0; i < p->count; i++) {
        p->axes[p->listed[i]].crop_start = sl_tensor_real(call->in[ROI], i);
        p->axes[p->listed[i]].crop_end = sl_tensor_real(call->in[ROI], p->count + i);
    }
    return SL_OK;
}

static sl_dim saturate(double size) { return size < 0x1p61 ? (sl_dim)size : INT64_C(1) << 61; }

static sl_dim scale_size(sl_symbols *s, sl_dim size, double scale) {
    if (scale == floor(scale) && scale <= INT32_MAX) return sl_dim_mul(s, size, (int64_t)scale);
    if (!sl_dim_known(s, size)) return sl_dim_fresh(s, "resized");
    /* In float32, 10 * 0.7 is the 7 that was meant. */
    const double product = (double)size * scale;
    return saturate(product < 0x1p20 ? (float)product : product);
}

static sl_code read_scales(const sl_call *call, plan *p) {
    SL_TRY(check_length(call, SCALES, p->count));
    for (int i = 0; i < p->count; i++) {
        sl_interpolation_axis *axis = &p->axes[p->listed[i]];
        axis->grown = sl_tensor_real(call->in[SCALES], i);
        if (!(axis->grown > 0) || isinf(axis->grown))
            return sl_fail(call->st, SL_INVALID_INPUT,
                           "'scales' holds %g; expected finite numbers above 0", axis->grown);
        axis->out = scale_size(call->symbols, axis->in, axis->grown);
    }
    return SL_OK;
}

static void keep_aspect(const sl_call *call, plan *p) {
    const double sign = call->attr[POLICY].integer == NOT_LARGER ? 1 : -1;
    sl_interpolation_axis best = p->axes[p->listed[0]];
    bool known = true;
    for (int i = 0; i < p->count; i++) {
        const sl_interpolation_axis *axis = &p->axes[p->listed[i]];
        known &= sl_dim_known(call->symbols, axis->in) && sl_dim_known(call->symbols, axis->out);
        if (sign * axis->grown / axis->from < sign * best.grown / best.from) best = *axis;
    }
    for (int i = 0; i < p->count; i++) {
        sl_interpolation_axis *axis = &p->axes[p->listed[i]];
        axis->grown = best.grown;
        axis->from = best.from;
        axis->out = known ? saturate((double)axis->in * best.grown / best.from + 0.5)
                          : sl_dim_fresh(call->symbols, "resized");
    }
}

static sl_code read_sizes(const sl_call *call, plan *p) {
    sl_list sizes;
    SL_TRY(check_length(call, SIZES, p->count));
    SL_TRY(sl_list_read_sizes(call, SIZES, &sizes));
    for (int i = 0; i < p->count; i++) {
        sl_interpolation_axis *axis = &p->axes[p->listed[i]];
        axis->out = sizes.at[i];
        if (axis->in == 0 && sl_dim_differ(call->symbols, axis->out, 0))
            return sl_fail(call->st, SL_INVALID_INPUT,
                           "axis %" PRId64 " is empty, and cannot be resized to %" PRId64,
                           p->listed[i], axis->out);
        axis->grown = (double)axis->out;
        axis->from = axis->in ? (double)axis->in : 1;
    }
    if (call->attr[POLICY].integer != STRETCH) keep_aspect(call, p);
    return SL_OK;
}

static sl_code read_plan(const sl_call *call, plan *p) {
    const sl_attr *attr = call->attr;
    p->method = (sl_interpolation_method){
        (sl_interpolation_mode)attr[MODE].integer,
        (sl_interpolation_grid)attr[GRID].integer,
        (sl_nearest_rule)attr[NEAREST].integer,
        attr[ANTIALIAS].integer,
        attr[EXCLUDE_OUTSIDE].integer,
        attr[CUBIC_A].real,
        attr[EXTRAPOLATION].real,
    };
    if (!given(call, SCALES) == !given(call, SIZES))
        return sl_fail(call->st, SL_INVALID_INPUT, "expected exactly one of 'scales' and 'sizes'");
    SL_TRY(read_axes(call, p));
    SL_TRY(read_crop(call, p));
    SL_TRY(given(call, SCALES) ? read_scales(call, p) : read_sizes(call, p));
    p->y = (sl_tensor){.rank = call->in[X]->rank};
    for (int a = 0; a < p->y.rank; a++) p->y.shape[a] = p->axes[a].out;
    return SL_OK;
}

static bool stays(const sl_interpolation_axis *a) {
    return a->out == a->in && a->grown == a->from && a->crop_start == 0 && a->crop_end == 1;
}

/* The axes that change, in the order in which they do. Growing inner axes before outer ones leaves
 * the most work to the passes that move whole runs. */
static int order_passes(const plan *p, int out_axes[]) {
    int count = 0;
    for (int a = 0; a < p->y.rank; a++)
        if (p->axes[a].out < p->axes[a].in) out_axes[count++] = a;
    for (int a = p->y.rank - 1; a >= 0; a--)
        if (p->axes[a].out >= p->axes[a].in && !stays(&p->axes[a])) out_axes[count++] = a;
    return count;
}

static sl_dtype working_type(const plan *p, sl_dtype dtype) {
    if (p->method.mode == SL_INTERPOLATE_NEAREST || dtype == SL_F32) return dtype;
    return sl_dtype_size(dtype) == 2 && sl_dtype_in(dtype, SL_FLOATS) ? SL_F32 : SL_F64;
}

/* Scratch is two buffers that passes use in turn, and then a pass's own. */
static int64_t buffer_bytes(const plan *p, const sl_tensor *x, int64_t *out_pass_bytes) {
    int order[SL_MAX_RANK];
    const int passes = order_passes(p, order);
    sl_tensor now = sl_tensor_shaped(working_type(p, x->dtype), x->rank, x->shape);
    const bool converts = now.dtype != x->dtype;
    int64_t most = converts ? sl_tensor_bytes(&now) : 0;
    *out_pass_bytes = 0;
    for (int i = 0; i < passes; i++) {
        const sl_interpolation_axis *axis = &p->axes[order[i]];
        now.shape[order[i]] = axis->out;
        if (converts || i + 1 < passes) most = SL_MAX(most, sl_tensor_bytes(&now));
        *out_pass_bytes = SL_MAX(*out_pass_bytes, sl_interpolation_scratch_bytes(&p->method, axis));
    }
    return (most / SL_ALIGNMENT + 1) * SL_ALIGNMENT;
}

static sl_code reshape(sl_call *call) {
    plan p;
    SL_TRY(read_plan(call, &p));
    SL_TRY(sl_give_shape(call, &p.y));
    if (call->symbols || sl_tensor_count(&p.y) == 0) return SL_OK;
    int64_t pass_bytes, buffer = buffer_bytes(&p, call->in[X], &pass_bytes);
    call->scratch_bytes = (size_t)sl_dim_add(NULL, sl_dim_mul(NULL, 2, buffer), pass_bytes);
    return SL_OK;
}

static int map_axis(const sl_call *call, int input, int axis) {
    plan p;
    if (input != X || read_plan(call, &p) != SL_OK) return SL_AXIS_MIXED;
    return stays(&p.axes[axis]) ? axis : SL_AXIS_MIXED;
}

static void narrow(const sl_tensor *y, const sl_tensor *wide) {
    const int64_t count = sl_tensor_count(y);
    if (!sl_dtype_in(y->dtype, SL_FLOATS))
        for (double *at = wide->data; at < (double *)wide->data + count; at++) *at = nearbyint(*at);
    sl_convert_array(y->dtype, y->data, wide->dtype, wide->data, count);
}

static sl_code run(sl_call *call) {
    const sl_tensor *x = call->in[X], *y = call->out[0];
    plan p;
    SL_TRY(read_plan(call, &p));
    int order[SL_MAX_RANK];
    const int passes = order_passes(&p, order);
    if (passes == 0) {
        memcpy(y->data, x->data, (size_t)sl_tensor_bytes(y));
        return SL_OK;
    }
    int64_t pass_bytes, buffer = buffer_bytes(&p, x, &pass_bytes);
    char *scratch = call->scratch;
    sl_tensor now = *x;
    now.dtype = working_type(&p, x->dtype);
    const bool converts = now.dtype != x->dtype;
    if (converts) {
        now.data = scratch + buffer;
        sl_convert_array(now.dtype, now.data, x->dtype, x->data, sl_tensor_count(x));
    }
    for (int i = 0; i < passes; i++) {
        const int a = order[i];
        void *to = converts || i + 1 < passes ? scratch + i % 2 * buffer : y->data;
        sl_interpolation_run(
            &(sl_interpolation){&p.method, p.axes[a], now.dtype, sl_dim_product(NULL, now.shape, a),
                                sl_dim_product(NULL, now.shape + a + 1, now.rank - a - 1), now.data,
                                to, call->threads, scratch + 2 * buffer});
        now.shape[a] = p.axes[a].out;
        now.data = to;
    }
    if (converts) narrow(y, &now);
    return SL_OK;
}

const sl_op sl_op_resize = {
    .name = "resize",
    .summary = "Resamples axes of a tensor by `scales`, or to `sizes`.",
    .onnx = "Resize",
    .inputs = inputs,
    .outputs = sl_data_output,
    .attributes = attributes,
    .reshape = reshape,
    .map_axis = map_axis,
    .run = run,
};
