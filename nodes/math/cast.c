#include "engine/parallel.h"
#include "kernels/math/convert.h"
#include "nodes/math/numerals.h"
#include "nodes/math/ops.h"

enum { CASTABLE = SL_NUMBERS | SL_TYPE(SL_BOOL), SOURCES = CASTABLE | SL_TYPE(SL_STRING) };

static sl_code cast_retype(sl_call *call) {
    sl_dtype to = (sl_dtype)call->attr[SL_CAST_TO].integer;
    if (!sl_dtype_in(to, CASTABLE))
        return sl_fail(call->st, SL_UNSUPPORTED,
                       "cannot cast to %s, only to numbers and bool; to_string writes numbers",
                       sl_dtype_name(to));
    call->out[0]->dtype = to;
    return SL_OK;
}

/* No element of `like` is read, so it ties nothing together along an axis that it shares with x. */
static int cast_map_axis(const sl_call *call, int input, int axis) {
    if (input == 0) return axis;
    for (int own = 0; own < call->in[0]->rank; own++)
        if (call->in[0]->shape[own] == call->in[input]->shape[axis]) return own;
    return SL_AXIS_MIXED;
}

static bool cast_view(sl_call *call) {
    if (call->out[0]->dtype != call->in[0]->dtype) return false;
    sl_tensor_attach(call->out[0], call->in[0]->data);
    return true;
}

static bool cast_derive(sl_call *call) {
    if (!call->in[0]->data || call->out[0]->dtype != call->in[0]->dtype) return false;
    sl_tensor_copy(call->out[0], call->in[0]);
    return true;
}

static void cast_some(void *context, int64_t first, int64_t end, int thread) {
    (void)thread;
    const sl_call *call = context;
    const sl_tensor *x = call->in[0], *y = call->out[0];
    sl_convert_array(y->dtype, (char *)y->data + (size_t)first * sl_dtype_size(y->dtype), x->dtype,
                     (const char *)x->data + (size_t)first * sl_dtype_size(x->dtype), end - first);
}

static sl_code cast_run(sl_call *call) {
    if (call->in[0]->dtype == SL_STRING)
        return sl_read_numerals(call->out[0], call->in[0], call->st);
    sl_parallel(call->threads, sl_tensor_count(call->out[0]), 0.3, cast_some, call);
    return SL_OK;
}

static const sl_attribute attributes[] = {
    {"to", SL_ATTR_DTYPE, "The output's type.", .required = true},
    {0},
};

#define CAST_HOOKS                                                                                 \
    .reshape = sl_same_shape, .map_axis = cast_map_axis, .derive = cast_derive, .view = cast_view, \
    .run = cast_run

const sl_op sl_op_cast = {
    .name = "cast",
    .summary = "x in another type; floats become integers towards zero, saturating, and "
               "strings are read as numbers.",
    .onnx = "Cast",
    .inputs = (const sl_port[]){{"x", SOURCES, 0}, {0}},
    .outputs = (const sl_port[]){{"y", 0, 0}, {0}},
    .attributes = attributes,
    .retype = cast_retype,
    CAST_HOOKS,
};

const sl_op sl_op_cast_like = {
    .name = "cast_like",
    .summary = "x in the type of another value.",
    .onnx = "CastLike",
    .inputs =
        (const sl_port[]){{"x", SOURCES, 0}, {"like", CASTABLE, SL_PORT_T | SL_PORT_STRIDED}, {0}},
    .outputs = (const sl_port[]){{"y", 0, SL_PORT_T}, {0}},
    CAST_HOOKS,
};
