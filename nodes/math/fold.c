#include "nodes/math/fold.h"

#include "engine/parallel.h"
#include "kernels/math/convert.h"

enum { BLOCK = 512 };

typedef union {
    double reals[BLOCK];
    int64_t integers[BLOCK];
} block;

/* Some of the input's axes, merged where they touch, innermost first. */
typedef struct {
    int rank;
    int64_t shape[SL_MAX_RANK], strides[SL_MAX_RANK];
} axis_set;

/* The innermost reduced axis and any kept axis inside it make a slab of `length` rows and `width`
 * columns, which folds into `width` outputs. The other axes say where the slabs are. */
typedef struct {
    const sl_reduction *how;
    const sl_reduce_kernels *kernels;
    const sl_tensor *x, *y;
    sl_dtype type; /* of the totals: float64 or int64 */
    int64_t length, width, strips, slabs;
    axis_set kept, reduced;
} job;

static void add_axis(axis_set *set, int64_t size, int64_t stride) {
    int last = set->rank - 1;
    if (last >= 0 && stride == set->strides[last] * set->shape[last]) {
        set->shape[last] *= size;
        return;
    }
    set->shape[set->rank] = size;
    set->strides[set->rank++] = stride;
}

static int64_t offset_in(const axis_set *set, int64_t index) {
    int64_t offset = 0;
    for (int a = 0; a + 1 < set->rank; index /= set->shape[a++])
        offset += index % set->shape[a] * set->strides[a];
    return set->rank ? offset + index * set->strides[set->rank - 1] : 0;
}

static void arrange(job *work, unsigned axes) {
    int64_t stride = 1;
    for (int axis = work->x->rank - 1; axis >= 0; stride *= work->x->shape[axis--]) {
        int64_t size = work->x->shape[axis];
        bool reduced = axes >> axis & 1;
        if (size == 1) continue;
        if (!reduced && stride == work->width)
            work->width *= size;
        else if (reduced && stride == work->width * work->length)
            work->length *= size;
        else
            add_axis(reduced ? &work->reduced : &work->kept, size, stride);
    }
    work->slabs = sl_dim_product(NULL, work->reduced.shape, work->reduced.rank);
}

static int64_t integer_step(sl_fold fold, int64_t total, int64_t x) {
    switch (fold) {
    case SL_FOLD_MIN: return SL_MIN(total, x);
    case SL_FOLD_MAX: return SL_MAX(total, x);
    case SL_FOLD_PRODUCT: return (int64_t)((uint64_t)total * (uint64_t)x);
    case SL_FOLD_SQUARES: return (int64_t)((uint64_t)total + (uint64_t)x * (uint64_t)x);
    case SL_FOLD_MAGNITUDES:
        return (int64_t)((uint64_t)total + (x < 0 ? -(uint64_t)x : (uint64_t)x));
    default: return (int64_t)((uint64_t)total + (uint64_t)x);
    }
}

/* Folds n elements from `at` into as many totals, or all into the first where `step` is 0. */
static void fold_converted(const job *work, block *totals, int64_t step, int64_t at, int64_t n) {
    const sl_fold fold = work->how->fold;
    const char *source = (const char *)work->x->data + (size_t)at * sl_dtype_size(work->x->dtype);
    block some;
    sl_convert_array(work->type, &some, work->x->dtype, source, n);
    if (work->type == SL_F64)
        for (int64_t i = 0, t = 0; i < n; i++, t += step)
            totals->reals[t] = sl_fold_step(fold, totals->reals[t], some.reals[i]);
    else
        for (int64_t i = 0, t = 0; i < n; i++, t += step)
            totals->integers[t] = integer_step(fold, totals->integers[t], some.integers[i]);
}

static void fold_slab(const job *work, block *totals, int64_t at, int64_t columns) {
    const sl_fold fold = work->how->fold;
    const float *floats = work->x->dtype == SL_F32 ? work->x->data : NULL;
    if (floats && work->width == 1)
        totals->reals[0] = work->kernels->row(fold, totals->reals[0], floats + at, work->length);
    else if (floats)
        work->kernels->columns(fold, totals->reals, floats + at, columns, work->length,
                               work->width);
    else if (work->width == 1)
        for (int64_t i = 0; i < work->length; i += BLOCK)
            fold_converted(work, totals, 0, at + i, SL_MIN(BLOCK, work->length - i));
    else
        for (int64_t r = 0; r < work->length; r++)
            fold_converted(work, totals, 1, at + r * work->width, columns);
}

int64_t sl_fold_integer_start(sl_dtype dtype, sl_fold fold) {
    double start = sl_fold_start(fold);
    if (dtype == SL_BOOL) return start > 0;
    int64_t stored, wide;
    sl_convert_array(dtype, &stored, SL_F64, &start, 1);
    sl_convert_array(SL_I64, &wide, dtype, &stored, 1);
    return wide;
}

static void finish(const job *work, block *totals, int64_t columns) {
    int64_t count = SL_MAX(work->length * work->slabs, 1);
    if (work->how->root)
        for (int64_t i = 0; i < columns; i++) totals->reals[i] = sqrt(totals->reals[i]);
    else if (work->how->mean && work->type == SL_F64)
        for (int64_t i = 0; i < columns; i++) totals->reals[i] /= (double)count;
    else if (work->how->mean)
        for (int64_t i = 0; i < columns; i++) totals->integers[i] /= count;
}

static void reduce_strips(void *context, int64_t first, int64_t end, int thread) {
    (void)thread;
    const job *work = context;
    const sl_dtype dtype = work->y->dtype;
    const double real = sl_fold_start(work->how->fold);
    const int64_t integer =
        work->type == SL_I64 ? sl_fold_integer_start(dtype, work->how->fold) : 0;
    block totals = {0};
    for (int64_t strip = first; strip < end; strip++) {
        int64_t outer = strip / work->strips, column = strip % work->strips * BLOCK;
        int64_t columns = SL_MIN(BLOCK, work->width - column);
        if (work->type == SL_F64)
            for (int64_t i = 0; i < columns; i++) totals.reals[i] = real;
        else
            for (int64_t i = 0; i < columns; i++) totals.integers[i] = integer;
        int64_t at = offset_in(&work->kept, outer) + column;
        for (int64_t slab = 0; slab < work->slabs; slab++)
            fold_slab(work, &totals, at + offset_in(&work->reduced, slab), columns);
        finish(work, &totals, columns);
        size_t to = (size_t)(outer * work->width + column) * sl_dtype_size(dtype);
        sl_convert_array(dtype, (char *)work->y->data + to, work->type, &totals, columns);
    }
}

void sl_reduce(const sl_reduction *how, const sl_tensor *y, const sl_tensor *x, unsigned axes,
               int threads) {
    job work = {how, sl_variant_best(sl_reduce_variants), x, y, .length = 1, .width = 1};
    work.type = how->root || sl_dtype_in(x->dtype, SL_FLOATS) ? SL_F64 : SL_I64;
    if (sl_tensor_count(x) > 0)
        arrange(&work, axes);
    else
        work.width = sl_tensor_count(y);
    work.strips = (work.width + BLOCK - 1) / BLOCK;
    int64_t strips = sl_tensor_count(y) / work.width * work.strips;
    double element_ns = x->dtype == SL_F32 ? 0.1 : 1;
    sl_parallel(threads, strips, 10 + element_ns * (double)sl_tensor_count(x) / (double)strips,
                reduce_strips, &work);
}
