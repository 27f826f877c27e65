/* Element-wise operators, which all run as kernels/map.cl, and their fused chains. */
#include <math.h>

#include "devices/opencl/bridge.h"
#include "nodes/math/chain.h"
#include "nodes/math/elementwise.h"
#include "nodes/math/ops.h"
#include "nodes/nn/encoder.h"
#include "nodes/nn/ops.h"
#include "nodes/tensor/ops.h"

static bool is_float(sl_dtype dtype) { return sl_dtype_in(dtype, SL_FLOATS); }

/* An integer type of the same size, for moving a float's bits. */
static int as_integer(int type) { return type == SL_F32 ? SL_I32 : type == SL_F16 ? SL_I16 : type; }

static void launch_map(sl_cl_job *job, sl_cl_map map, const sl_cl_view *y, const sl_cl_view x[3]) {
    sl_cl_queue *queue = job->queue;
    sl_cl_walk walks[4];
    sl_cl_lay_out(&y->tensor, (const sl_cl_view[]){*y, x[0], x[1], x[2]}, 4, &map.grid, walks);
    for (int i = 0; i < 4 && !map.real; i++) walks[i].type = as_integer(walks[i].type);
    map.y = walks[0];
    for (int i = 0; i < 3; i++) map.x[i] = walks[i + 1];
    const bool divides = map.kind == SL_CL_MAP_MOD ||
                         (map.kind == SL_CL_MAP_BINARY &&
                          (map.function == SL_BINARY_DIV || map.function == SL_BINARY_POW));
    if (divides && !map.real) map.check = sl_cl_add_test(queue, (sl_cl_test){job->call->node});
    SL_CL_LAUNCH(queue, MAP, sl_cl_groups(queue, map.grid.count), map, y->memory, x[0].memory,
                 x[1].memory, x[2].memory, sl_cl_report_memory(queue));
}

/* An operator's `detail` here: the mapping, and its function where the operator does not say. */
#define MAPPING(kind, function) ((kind) | (function) << 8)
enum { OWN_FUNCTION = 0xff };

static void set_affine(sl_cl_map *map, const sl_attr attr[]) {
    const sl_affine by = sl_scale_terms(attr);
    map->reals[1] = by.before;
    map->reals[2] = by.factor;
    map->reals[3] = by.after;
    if (map->real) return;
    map->integers[2] = (int64_t)attr[SL_SCALE_FACTOR].real;
    map->integers[attr[SL_SCALE_BIAS_AFTER].integer ? 3 : 1] = (int64_t)attr[SL_SCALE_BIAS].real;
}

static const sl_bridge *bridge_of(const sl_op *op) {
    for (const sl_bridge *bridge = sl_cl_elementwise_bridges; bridge->op; bridge++)
        if (bridge->op == op) return bridge;
    return NULL;
}

static sl_cl_map map_of(const sl_op *op, const sl_attr attr[], sl_dtype first) {
    const int detail = ((const sl_cl_how *)bridge_of(op)->how)->detail;
    sl_cl_map map = {.kind = detail & 0xff, .function = detail >> 8, .real = is_float(first)};
    if (map.function == OWN_FUNCTION) map.function = ((const sl_elementwise *)op->detail)->function;
    if (op == &sl_op_gelu && attr[SL_GELU_APPROXIMATE].integer) map.function = SL_UNARY_GELU_TANH;
    if (op == &sl_op_mod) map.function = (int)attr[0].integer;
    if (op == &sl_op_scale) set_affine(&map, attr);
    /* An infinity that is not to be detected is compared with NaN, which nothing equals. */
    if (op == &sl_op_clip || op == &sl_op_is_inf) {
        map.reals[1] = op == &sl_op_clip || attr[0].integer ? -INFINITY : NAN;
        map.reals[2] = op == &sl_op_clip || attr[1].integer ? INFINITY : NAN;
        map.integers[1] = INT64_MIN;
        map.integers[2] = INT64_MAX;
    }
    return map;
}

void sl_cl_apply(sl_cl_job *job, const sl_op *op, const sl_attr attr[], const sl_cl_view *y,
                 const sl_cl_view x[3]) {
    launch_map(job, map_of(op, attr, x[0].tensor.dtype), y, x);
}

static bool is_whole(double x) { return x == floor(x) && fabs(x) < 0x1p63; }

const char *sl_cl_cannot_apply(const sl_op *op, const sl_attr attr[], sl_dtype a, sl_dtype b) {
    if (!bridge_of(op)) return "the device lacks the operator on one of its pieces";
    if (is_float(a)) return NULL;
    if (op == &sl_op_pow && is_float(b)) return "an integer to a float's power needs float64";
    if (op == &sl_op_scale &&
        !(is_whole(attr[SL_SCALE_FACTOR].real) && is_whole(attr[SL_SCALE_BIAS].real)))
        return "scaling integers by a fraction needs float64";
    return NULL;
}

static const char *needs_doubles(const sl_device *device, const sl_node *node) {
    (void)device;
    return sl_cl_cannot_apply(node->op, node->attr, node->in[0]->tensor.dtype,
                              node->in[node->in_count - 1]->tensor.dtype);
}

static void run_map(sl_cl_job *job) {
    const sl_cl_view y = sl_cl_out(job, 0);
    sl_cl_view x[3];
    for (int i = 0; i < 3; i++) x[i] = sl_cl_in(job, i);
    sl_cl_apply(job, job->call->node->op, job->call->attr, &y, x);
}

/* From the left, two operands at a time. */
static void run_fold(sl_cl_job *job) {
    const sl_call *call = job->call;
    const sl_cl_view y = sl_cl_out(job, 0);
    sl_cl_view x[3] = {sl_cl_in(job, 0)};
    if (call->in_count == 1) sl_cl_copy_view(job, &y, &x[0]);
    for (int i = 1; i < call->in_count; i++) {
        x[1] = sl_cl_in(job, i);
        sl_cl_apply(job, call->node->op, call->attr, &y, x);
        x[0] = y;
    }
    if (call->node->op != &sl_op_mean) return;
    sl_cl_map divide = map_of(&sl_op_div, NULL, y.tensor.dtype);
    divide.reals[1] = (float)call->in_count;
    launch_map(job, divide, &y, (const sl_cl_view[3]){y});
}

static void run_on_first(sl_cl_job *job, sl_cl_map map) {
    const sl_cl_view y = sl_cl_out(job, 0);
    launch_map(job, map, &y, (const sl_cl_view[3]){sl_cl_in(job, 0)});
}

static void run_cast(sl_cl_job *job) {
    const bool real = is_float(job->call->in[0]->dtype) || is_float(job->call->out[0]->dtype);
    run_on_first(job, (sl_cl_map){.kind = SL_CL_MAP_CAST, .real = real});
}

static void run_key_bias(sl_cl_job *job) {
    const sl_attr *attr = job->call->attr;
    run_on_first(job, (sl_cl_map){.reals[1] = (float)attr[SL_KEY_BIAS_FILL].real,
                                  .kind = SL_CL_MAP_KEY_BIAS,
                                  .function = (int)attr[SL_KEY_BIAS_FORM].integer,
                                  .real = true});
}

static void run_range(sl_cl_job *job) {
    const sl_tensor *const *in = job->call->in;
    const sl_cl_view y = sl_cl_out(job, 0);
    const sl_cl_map map = {{0, sl_tensor_integer(in[0], 0), sl_tensor_integer(in[2], 0)},
                           .kind = SL_CL_MAP_RANGE};
    launch_map(job, map, &y, (const sl_cl_view[3]){0});
}

static void run_constant_of_shape(sl_cl_job *job) {
    const sl_tensor *value = job->call->attr[0].tensor;
    const sl_cl_view y = sl_cl_out(job, 0);
    sl_cl_map map = {.kind = SL_CL_MAP_CAST};
    if (value)
        map.integers[0] = sl_load_integer((sl_dtype)as_integer((int)value->dtype), value->data, 0);
    launch_map(job, map, &y, (const sl_cl_view[3]){0});
}

static void run_trilu(sl_cl_job *job) {
    const sl_cl_view y = sl_cl_out(job, 0);
    sl_cl_view x[3] = {sl_cl_in(job, 0), sl_cl_in(job, 1)};
    x[1].tensor.rank = 0;
    const sl_dim *last = y.tensor.shape + y.tensor.rank - 1;
    const sl_cl_map map = {{0, 0, last[-1], last[0]},
                           .kind = SL_CL_MAP_TRIANGLE,
                           .function = (int)job->call->attr[0].integer};
    launch_map(job, map, &y, x);
}

_Static_assert(sizeof(sl_cl_instruction) == sizeof(sl_instruction) &&
                   offsetof(sl_cl_instruction, a) == offsetof(sl_instruction, a) &&
                   (int)SL_CL_CHAIN_OPERANDS == SL_CHAIN_OPERANDS &&
                   (int)SL_CL_CHAIN_LENGTH == SL_CHAIN_LENGTH && (int)SL_CL_AXES == SL_MAX_RANK,
               "kernels/chain.cl reads the node's own program");

static const char *lacks_a_step(const sl_device *device, const sl_node *node) {
    (void)device;
    const bool known =
        sl_chain_keeps_to(node->attr, SL_STEP_CLIP, SL_UNARY_GELU_TANH, SL_BINARY_POW);
    return known ? NULL : "the device lacks one of its operators";
}

static sl_code prepare_chain(sl_cl_stage *stage, sl_cl_step *step, sl_status *st) {
    int length;
    const sl_instruction *program = sl_chain_program(step->node->attr, &length);
    return sl_cl_make_resident(stage->context, program, length * (int64_t)sizeof *program,
                               &step->table, st);
}

static void run_chain(sl_cl_job *job) {
    const sl_call *call = job->call;
    const sl_permutation *perms = sl_chain_perms(call->attr);
    sl_cl_chain chain = {.operands = call->in_count};
    sl_chain_program(call->attr, &chain.length);
    sl_cl_view x[SL_CHAIN_OPERANDS];
    cl_mem buffers[2 + SL_CHAIN_OPERANDS] = {sl_cl_out(job, 0).memory, job->step->table};
    for (int k = 0; k < call->in_count; k++) {
        const sl_cl_view stored = x[k] = sl_cl_in(job, k);
        for (int a = 0; a < stored.tensor.rank; a++) {
            x[k].tensor.shape[a] = stored.tensor.shape[perms[k].axes[a]];
            x[k].tensor.strides[a] = stored.tensor.strides[perms[k].axes[a]];
        }
        buffers[2 + k] = stored.memory;
    }
    sl_cl_lay_out(call->out[0], x, call->in_count, &chain.grid, chain.x);
    sl_cl_launch(job->queue, SL_CL_CHAIN, sl_cl_groups(job->queue, chain.grid.count), &chain,
                 sizeof chain, buffers, SL_COUNT_OF(buffers));
}

enum { F32 = SL_TYPE(SL_F32), BOOL = SL_TYPE(SL_BOOL) };

#define BY(run) SL_CL_HOW(run, SL_CL_USES(MAP))
#define MAP(kind, function) SL_CL_HOW(run_map, SL_CL_USES(MAP), MAPPING(SL_CL_MAP_##kind, function))
#define UNARY MAP(UNARY, OWN_FUNCTION)
#define BINARY MAP(BINARY, OWN_FUNCTION)
#define FOLD SL_CL_HOW(run_fold, SL_CL_USES(MAP), MAPPING(SL_CL_MAP_BINARY, OWN_FUNCTION))

const sl_bridge sl_cl_elementwise_bridges[] = {
    {&sl_op_add, SL_CL_NUMBERS, BINARY},
    {&sl_op_sub, SL_CL_NUMBERS, BINARY},
    {&sl_op_mul, SL_CL_NUMBERS, BINARY},
    {&sl_op_div, SL_CL_NUMBERS, BINARY},
    {&sl_op_pow, SL_CL_NUMBERS, 0, "no float exponent on an integer", needs_doubles, BINARY},
    {&sl_op_mod, SL_CL_NUMBERS, MAP(MOD, 0)},
    {&sl_op_min, SL_CL_NUMBERS, FOLD},
    {&sl_op_max, SL_CL_NUMBERS, FOLD},
    {&sl_op_sum, SL_CL_NUMBERS, FOLD},
    {&sl_op_mean, SL_CL_FLOATS, FOLD},
    {&sl_op_neg, SL_CL_NUMBERS, UNARY},
    {&sl_op_abs, SL_CL_NUMBERS, UNARY},
    {&sl_op_relu, SL_CL_NUMBERS, UNARY},
    {&sl_op_sqrt, SL_CL_FLOATS, UNARY},
    {&sl_op_reciprocal, SL_CL_FLOATS, UNARY},
    {&sl_op_exp, SL_CL_FLOATS, UNARY},
    {&sl_op_log, SL_CL_FLOATS, UNARY},
    {&sl_op_erf, SL_CL_FLOATS, UNARY},
    {&sl_op_tanh, SL_CL_FLOATS, UNARY},
    {&sl_op_sigmoid, SL_CL_FLOATS, UNARY},
    {&sl_op_floor, SL_CL_FLOATS, UNARY},
    {&sl_op_ceil, SL_CL_FLOATS, UNARY},
    {&sl_op_gelu, SL_CL_FLOATS, MAP(UNARY, SL_UNARY_GELU)},
    {&sl_op_clip, SL_CL_NUMBERS, MAP(CLIP, 0)},
    {&sl_op_scale, SL_CL_NUMBERS, 0, "integers by whole numbers only", needs_doubles,
     MAP(AFFINE, 0)},
    {&sl_op_equal, SL_CL_TYPES, MAP(COMPARE, SL_CL_SAME)},
    {&sl_op_less, SL_CL_NUMBERS, MAP(COMPARE, SL_CL_BELOW)},
    {&sl_op_less_or_equal, SL_CL_NUMBERS, MAP(COMPARE, SL_CL_BELOW | SL_CL_SAME)},
    {&sl_op_greater, SL_CL_NUMBERS, MAP(COMPARE, SL_CL_ABOVE)},
    {&sl_op_greater_or_equal, SL_CL_NUMBERS, MAP(COMPARE, SL_CL_ABOVE | SL_CL_SAME)},
    {&sl_op_and, BOOL, MAP(BINARY, SL_BINARY_MIN)},
    {&sl_op_or, BOOL, MAP(BINARY, SL_BINARY_MAX)},
    {&sl_op_xor, BOOL, MAP(COMPARE, SL_CL_BELOW | SL_CL_ABOVE)},
    {&sl_op_not, BOOL, MAP(COMPARE, SL_CL_SAME)},
    {&sl_op_is_nan, SL_CL_FLOATS, MAP(COMPARE, SL_CL_UNORDERED)},
    {&sl_op_is_inf, SL_CL_FLOATS, MAP(EITHER, 0)},
    {&sl_op_where, SL_CL_TYPES, MAP(WHERE, 0)},
    {&sl_op_cast, SL_CL_TYPES, BY(run_cast)},
    {&sl_op_cast_like, SL_CL_TYPES, BY(run_cast)},
    {&sl_op_key_bias, SL_CL_TYPES, BY(run_key_bias)},
    {&sl_op_constant_of_shape, SL_CL_TYPES, BY(run_constant_of_shape)},
    {&sl_op_trilu, SL_CL_TYPES, SL_INDICES, BY(run_trilu)},
    {&sl_op_range, SL_TYPE(SL_I64), BY(run_range)},
    {&sl_op_elementwise, F32, 0, "of operators that have bridges", lacks_a_step,
     SL_CL_HOW(run_chain, SL_CL_USES(CHAIN), .prepare = prepare_chain)},
    {0},
};
