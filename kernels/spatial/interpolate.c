/* A table gives each output a run of inputs and their weights; every line then uses that table. */
#include "kernels/spatial/interpolate.h"

#include <math.h>
#include <string.h>

#include "engine/dim.h"
#include "engine/parallel.h"
#include "kernels/spatial/depthwise.h"

typedef struct {
    int64_t first, count; /* none for an output outside the crop */
} source;

typedef struct {
    const sl_interpolation *pass;
    int64_t widest;
    source *sources;
    double *weights; /* `widest` for each output */
} table;

/* How much narrower the filter is read, so that it spans all inputs that an output stands for. */
static double squeeze(const sl_interpolation_method *m, const sl_interpolation_axis *a) {
    return m->antialias ? fmin(a->grown / a->from, 1) : 1;
}

/* The filter is zero from this many inputs away. */
static int64_t radius(const sl_interpolation_method *m, const sl_interpolation_axis *a) {
    return (int64_t)ceil((m->mode == SL_INTERPOLATE_CUBIC ? 2 : 1) / squeeze(m, a));
}

static int64_t widest(const sl_interpolation_method *m, const sl_interpolation_axis *a) {
    return m->mode == SL_INTERPOLATE_NEAREST ? 0 : SL_MIN(2 * radius(m, a), a->in);
}

int64_t sl_interpolation_scratch_bytes(const sl_interpolation_method *method,
                                       const sl_interpolation_axis *axis) {
    const int64_t each = (int64_t)sizeof(source) + widest(method, axis) * (int64_t)sizeof(double);
    return sl_dim_mul(NULL, axis->out, each);
}

static double coordinate(sl_interpolation_grid grid, const sl_interpolation_axis *a, double at) {
    const double last_in = (double)a->in - 1, last_out = (double)a->out - 1;
    const double centre = (at + 0.5) * a->from / a->grown, span = a->crop_end - a->crop_start;
    switch (grid) {
    case SL_GRID_HALF_PIXEL_SYMMETRIC:
        return ((double)a->in - (double)a->out * a->from / a->grown) / 2 + centre - 0.5;
    case SL_GRID_PYTORCH_HALF_PIXEL: return a->out > 1 ? centre - 0.5 : 0;
    case SL_GRID_ALIGN_CORNERS: return a->out > 1 ? at * last_in / last_out : 0;
    case SL_GRID_ASYMMETRIC: return at * a->from / a->grown;
    case SL_GRID_TF_HALF_PIXEL_FOR_NN: return centre;
    case SL_GRID_TF_CROP_AND_RESIZE:
        return a->crop_start * last_in +
               (a->out > 1 ? at * span * last_in / last_out : span * last_in / 2);
    default: return centre - 0.5;
    }
}

static int64_t nearest(sl_nearest_rule rule, const sl_interpolation_axis *a, double x) {
    /* A scale such as 0.6 is a float32, whose rounding must not move a place off its tie. */
    const double tie = round(2 * x) / 2;
    if (a->from == 1 && fabs(x - tie) <= fmin(0x1p-24 * (fabs(x) + 0.5), 0x1p-10)) x = tie;
    switch (rule) {
    case SL_NEAREST_PREFER_FLOOR: return (int64_t)ceil(x - 0.5);
    case SL_NEAREST_PREFER_CEIL: return (int64_t)floor(x + 0.5);
    case SL_NEAREST_FLOOR: return (int64_t)floor(x);
    case SL_NEAREST_CEIL: return (int64_t)ceil(x);
    default: return (int64_t)(a->grown < a->from ? ceil(x) : floor(x));
    }
}

static double filter(const sl_interpolation_method *m, double distance) {
    const double d = fabs(distance), a = m->cubic_a;
    if (m->mode == SL_INTERPOLATE_LINEAR) return fmax(1 - d, 0);
    if (d <= 1) return ((a + 2) * d - (a + 3)) * d * d + 1;
    return d < 2 ? a * (((d - 5) * d + 8) * d - 4) : 0;
}

static int64_t clamp(int64_t index, int64_t size) { return SL_MAX(SL_MIN(index, size - 1), 0); }

/* Taps past an end repeat the input there, unless they are excluded. */
static source weigh(const sl_interpolation_method *m, const sl_interpolation_axis *a, double x,
                    double weights[]) {
    const int64_t first = (int64_t)floor(x) + 1 - radius(m, a), end = first + 2 * radius(m, a);
    source s = {clamp(first, a->in)};
    s.count = clamp(end - 1, a->in) + 1 - s.first;
    memset(weights, 0, (size_t)s.count * sizeof(double));
    double total = 0;
    for (int64_t i = first; i < end; i++) {
        if (m->exclude_outside && i != clamp(i, a->in)) continue;
        const double weight = filter(m, ((double)i - x) * squeeze(m, a));
        weights[clamp(i, a->in) - s.first] += weight;
        total += weight;
    }
    for (int64_t i = 0; total != 0 && i < s.count; i++) weights[i] /= total;
    return s;
}

static void fill_table(const table *t) {
    const sl_interpolation_method *m = t->pass->method;
    const sl_interpolation_axis *a = &t->pass->axis;
    for (int64_t i = 0; i < a->out; i++) {
        const double x = coordinate(m->grid, a, (double)i);
        if (m->grid == SL_GRID_TF_CROP_AND_RESIZE && !(x >= 0 && x <= (double)a->in - 1))
            t->sources[i] = (source){0};
        else if (m->mode == SL_INTERPOLATE_NEAREST)
            t->sources[i] = (source){clamp(nearest(m->nearest, a, x), a->in), 1};
        else
            t->sources[i] = weigh(m, a, x, t->weights + i * t->widest);
    }
}

/* Each of these makes the `inner` elements at `to`, from those at `from` and after. */

static void copy(const sl_interpolation *p, int64_t to, int64_t from) {
    const size_t bytes = sl_dtype_size(p->dtype);
    memcpy((char *)p->y + (size_t)to * bytes, (const char *)p->x + (size_t)from * bytes,
           (size_t)p->inner * bytes);
}

static void blend_floats(const sl_interpolation *p, int64_t to, int64_t from,
                         const double weights[], int64_t count) {
    const float *x = (const float *)p->x + from;
    float *y = (float *)p->y + to;
    if (p->inner == 1) {
        double sum = 0;
        for (int64_t k = 0; k < count; k++) sum += weights[k] * x[k];
        *y = (float)sum;
        return;
    }
    memset(y, 0, (size_t)p->inner * sizeof(float));
    for (int64_t k = 0; k < count; k++)
        sl_add_rows(y, x + k * p->inner, 0, &(float){(float)weights[k]}, 1, p->inner);
}

static void blend_doubles(const sl_interpolation *p, int64_t to, int64_t from,
                          const double weights[], int64_t count) {
    for (int64_t i = 0; i < p->inner; i++) {
        double sum = 0;
        for (int64_t k = 0; k < count; k++)
            sum += weights[k] * ((const double *)p->x)[from + k * p->inner + i];
        ((double *)p->y)[to + i] = sum;
    }
}

static void run_outputs(void *context, int64_t first, int64_t end, int thread) {
    (void)thread;
    const table *t = context;
    const sl_interpolation *p = t->pass;
    int64_t line = first / p->axis.out, i = first % p->axis.out;
    for (int64_t to = first * p->inner; to < end * p->inner; to += p->inner) {
        const source s = t->sources[i];
        const int64_t from = (line * p->axis.in + s.first) * p->inner;
        if (s.count == 0)
            for (int64_t k = to; k < to + p->inner; k++)
                sl_store_real(p->dtype, p->y, k, p->method->outside);
        else if (t->widest && p->dtype == SL_F32)
            blend_floats(p, to, from, t->weights + i * t->widest, s.count);
        else if (t->widest)
            blend_doubles(p, to, from, t->weights + i * t->widest, s.count);
        else if (p->inner == 1 && p->dtype == SL_F32)
            ((float *)p->y)[to] = ((const float *)p->x)[from];
        else
            copy(p, to, from);
        if (++i == p->axis.out) i = 0, line++;
    }
}

void sl_interpolation_run(const sl_interpolation *pass) {
    table t = {pass, widest(pass->method, &pass->axis), pass->scratch};
    t.weights = (double *)(t.sources + pass->axis.out);
    fill_table(&t);
    const double output_ns = (double)(t.widest + 1) * (1 + (double)pass->inner / 16);
    sl_parallel(pass->threads, pass->outer * pass->axis.out, output_ns, run_outputs, &t);
}
