/* scatter_elements and scatter_nd: a copy of x, into which updates go in their order. */
#include <string.h>

#include "engine/graph.h"
#include "kernels/copy/walk.h"
#include "kernels/math/elementwise.h"
#include "nodes/tensor/common.h"
#include "nodes/tensor/gather.h"

enum { X, INDICES, UPDATES };
enum { REDUCTION, AXIS };
enum { NONE, ADD, MUL, MAX, MIN, MEAN };

/* For a mean: what one element of the result has been given. Neither sum can overflow. */
typedef struct {
    __extension__ union {
        long double real;
        __int128 integer;
    };
    int64_t count;
} tally;

typedef struct {
    const sl_tensor *y, *updates;
    int64_t reduction;
    sl_binary function;
    sl_binary_kernel *kernel; /* of that function, where the type is float32 */
    tally *tallies;

    /* Update u is `length` elements. It goes to the offset of point u in the grid, plus what its
     * `depth` indices choose along the axes from `first` on. */
    sl_grid grid;
    int64_t length;
    int first, depth;
} job;

static bool by_elements(const sl_call *call) { return call->node->op == &sl_op_scatter_elements; }

static sl_code retype(sl_call *call) {
    const sl_dtype dtype = call->in[X]->dtype;
    const int64_t reduction = call->attr[REDUCTION].integer;
    if (reduction == NONE || sl_dtype_in(dtype, SL_NUMBERS) ||
        (dtype == SL_BOOL && reduction != MEAN))
        return SL_OK;
    return sl_fail(call->st, SL_INVALID_INPUT, "the reduction '%s' does not work on %s",
                   call->node->op->attributes[REDUCTION].choices[reduction], sl_dtype_name(dtype));
}

static sl_code refuse_shapes(const sl_call *call, const char *expected) {
    return sl_fail(call->st, SL_INVALID_INPUT,
                   "the data has shape %s, the indices %s and the updates %s; expected %s",
                   sl_shape_text(call->symbols, call->in[X]).text,
                   sl_shape_text(call->symbols, call->in[INDICES]).text,
                   sl_shape_text(call->symbols, call->in[UPDATES]).text, expected);
}

static sl_code check_elements(const sl_call *call) {
    const sl_tensor *x = call->in[X], *indices = call->in[INDICES], *updates = call->in[UPDATES];
    int along;
    SL_TRY(sl_call_axis(call, call->attr[AXIS].integer, x->rank, &along));
    if (indices->rank != x->rank || updates->rank != x->rank)
        return refuse_shapes(call, "equally many axes");
    for (int a = 0; a < x->rank; a++) {
        if (sl_dim_differ(call->symbols, indices->shape[a], updates->shape[a]))
            return refuse_shapes(call, "one update for each index");
        if (a != along && sl_dim_differ(call->symbols, indices->shape[a], x->shape[a]) &&
            indices->shape[a] > x->shape[a])
            return refuse_shapes(call, "no other axis to exceed the data's");
    }
    return SL_OK;
}

static sl_code check_tuples(const sl_call *call) {
    const sl_tensor *x = call->in[X], *indices = call->in[INDICES], *updates = call->in[UPDATES];
    const int listed = indices->rank - 1;
    if (listed < 0) return refuse_shapes(call, "tuples along the indices' last axis");
    const sl_dim depth = indices->shape[listed];
    if (!sl_dim_known(call->symbols, depth)) return SL_OK;
    if (depth > x->rank) return refuse_shapes(call, "no tuple to be longer than the data has axes");
    bool fits = updates->rank == listed + x->rank - depth;
    for (int a = 0; fits && a < updates->rank; a++)
        fits = !sl_dim_differ(call->symbols, updates->shape[a],
                              a < listed ? indices->shape[a] : x->shape[a - listed + depth]);
    return fits ? SL_OK : refuse_shapes(call, "one slice of the data for each tuple");
}

static sl_code reshape(sl_call *call) {
    SL_TRY(by_elements(call) ? check_elements(call) : check_tuples(call));
    if (!call->symbols && call->attr[REDUCTION].integer == MEAN)
        call->scratch_bytes = (size_t)sl_dim_mul(NULL, sl_tensor_count(call->in[X]), sizeof(tally));
    return sl_same_shape(call);
}

/* An axis that no index chooses along, where all who have it can be cut and joined together. */
static int map_axis(const sl_call *call, int input, int axis) {
    const sl_tensor *x = call->in[X], *indices = call->in[INDICES], *updates = call->in[UPDATES];
    if (by_elements(call)) {
        const bool apart = axis != (call->attr[AXIS].integer + x->rank) % x->rank &&
                           indices->shape[axis] == x->shape[axis] &&
                           updates->shape[axis] == x->shape[axis];
        return apart ? axis : SL_AXIS_MIXED;
    }
    const sl_dim depth = indices->shape[indices->rank - 1];
    const int shift = x->rank - updates->rank, own = input == X ? axis : axis + shift;
    if (input == INDICES || !sl_dim_known(call->symbols, depth) || own < depth)
        return SL_AXIS_MIXED;
    return updates->shape[own - shift] == x->shape[own] ? own : SL_AXIS_MIXED;
}

static void arrange(job *work, const sl_call *call) {
    const sl_tensor *y = work->y, *indices = call->in[INDICES];
    if (!by_elements(call)) {
        work->depth = (int)indices->shape[indices->rank - 1];
        work->length = sl_dim_product(NULL, y->shape + work->depth, y->rank - work->depth);
        sl_grid_push(&work->grid, (sl_walk_axis){sl_tensor_count(work->updates) / work->length});
        return;
    }
    work->first = (int)(call->attr[AXIS].integer + y->rank) % y->rank;
    work->depth = 1;
    work->length = 1;
    for (int a = 0; a < y->rank; a++)
        sl_grid_push(&work->grid,
                     (sl_walk_axis){indices->shape[a], {a == work->first ? 0 : y->strides[a]}});
}

static int64_t combined_integer(int64_t reduction, int64_t a, int64_t b) {
    if (reduction == MAX) return SL_MAX(a, b);
    if (reduction == MIN) return SL_MIN(a, b);
    return (int64_t)(reduction == ADD ? (uint64_t)a + (uint64_t)b : (uint64_t)a * (uint64_t)b);
}

static void count_in(tally *into, const sl_tensor *from, int64_t at) {
    if (sl_dtype_in(from->dtype, SL_FLOATS))
        into->real += sl_tensor_real(from, at);
    else
        into->integer += sl_tensor_integer(from, at);
    into->count++;
}

static void combine(const job *work, int64_t to, int64_t from) {
    const sl_tensor *y = work->y, *updates = work->updates;
    if (work->reduction == MEAN)
        count_in(&work->tallies[to], updates, from);
    else if (sl_dtype_in(y->dtype, SL_FLOATS))
        sl_store_real(
            y->dtype, y->data, to,
            sl_binary_real(work->function, sl_tensor_real(y, to), sl_tensor_real(updates, from)));
    else
        sl_store_integer(y->dtype, y->data, to,
                         combined_integer(work->reduction, sl_tensor_integer(y, to),
                                          sl_tensor_integer(updates, from)));
}

static void update(const job *work, int64_t to, int64_t from) {
    void *target = sl_element_at(work->y, to);
    const void *source = sl_element_at(work->updates, from);
    if (work->reduction == NONE)
        memcpy(target, source, (size_t)work->length * sl_dtype_size(work->y->dtype));
    else if (work->kernel && work->length > 1)
        work->kernel(target, target, source, work->length, SL_NO_SCALAR);
    else
        for (int64_t i = 0; i < work->length; i++) combine(work, to + i, from + i);
}

static sl_code update_all(const job *work, const sl_tensor *indices, sl_status *st) {
    const sl_tensor *y = work->y;
    sl_walk walk = sl_walk_from(&work->grid, 0);
    for (int64_t u = 0, count = sl_grid_count(&work->grid); u < count; u++, sl_walk_next(&walk)) {
        int64_t to = walk.offset[0];
        for (int d = 0, axis = work->first; d < work->depth; d++, axis++) {
            const int64_t index = sl_tensor_integer(indices, u * work->depth + d),
                          size = y->shape[axis];
            if (index < -size || index >= size)
                return sl_refuse_index(st, false, index, axis, size);
            to += (index < 0 ? index + size : index) * y->strides[axis];
        }
        update(work, to, u * work->length);
    }
    return SL_OK;
}

/* x's own element counts too, and integers round down. */
static void take_means(const sl_tensor *y, tally tallies[]) {
    for (int64_t i = 0, count = sl_tensor_count(y); i < count; i++) {
        tally *all = &tallies[i];
        if (all->count == 0) continue;
        count_in(all, y, i);
        if (sl_dtype_in(y->dtype, SL_FLOATS))
            sl_store_real(y->dtype, y->data, i, (double)(all->real / (long double)all->count));
        else
            sl_store_integer(
                y->dtype, y->data, i,
                (int64_t)(all->integer / all->count - (all->integer % all->count < 0)));
    }
}

static sl_code run(sl_call *call) {
    static const sl_binary functions[MEAN + 1] = {
        [ADD] = SL_BINARY_ADD, [MUL] = SL_BINARY_MUL, [MAX] = SL_BINARY_MAX, [MIN] = SL_BINARY_MIN};
    const sl_elementwise_kernels *kernels = sl_variant_best(sl_elementwise_variants);
    const int64_t reduction = call->attr[REDUCTION].integer;
    job work = {call->out[0], call->in[UPDATES], reduction, functions[reduction],
                .tallies = call->scratch};
    if (work.y->dtype == SL_F32 && reduction != MEAN) work.kernel = kernels->binary[work.function];
    if (reduction == MEAN) memset(work.tallies, 0, call->scratch_bytes);
    sl_move_elements(call, work.y, call->in[X]);
    arrange(&work, call);
    SL_TRY(update_all(&work, call->in[INDICES], call->st));
    if (reduction == MEAN) take_means(work.y, work.tallies);
    return SL_OK;
}

static const sl_port inputs[] = {
    SL_DATA_PORT("x"),
    {"indices", SL_INDICES},
    {"updates", SL_ANY_TYPE, SL_PORT_T},
    {0},
};
static const char *const reductions[] = {"none", "add", "mul", "max", "min", "mean", NULL};

#define REDUCTION_ATTRIBUTE                                                                        \
    {                                                                                              \
        "reduction", SL_ATTR_CHOICE,                                                               \
            "How an element and its updates are combined; with none, the last stays.",             \
            .choices = reductions                                                                  \
    }
#define SCATTERING                                                                                 \
    .inputs = inputs, .outputs = sl_data_output, .retype = retype, .reshape = reshape,             \
    .map_axis = map_axis, .run = run

const sl_op sl_op_scatter_elements = {
    .name = "scatter_elements",
    .summary = "x with updates at the elements that gather_elements would pick.",
    .onnx = "ScatterElements",
    .attributes =
        (const sl_attribute[]){
            REDUCTION_ATTRIBUTE,
            {"axis", SL_ATTR_INTEGER, "The axis that the indices choose along."},
            {0},
        },
    SCATTERING,
};

const sl_op sl_op_scatter_nd = {
    .name = "scatter_nd",
    .summary = "x with updates at the slices that gather_nd would pick.",
    .onnx = "ScatterND",
    .attributes = (const sl_attribute[]){REDUCTION_ATTRIBUTE, {0}},
    SCATTERING,
};
