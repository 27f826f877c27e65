#include "kernels/image/resample.h"

#include <math.h>
#include <string.h>

#include "engine/alloc.h"
#include "engine/status.h"

static double triangle(double x) { return x < 1 ? 1 - x : 0; }

/* Keys' cubic, with a = -0.5. */
static double cubic(double x) {
    if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
    return x < 2 ? (((x - 5) * x + 8) * x - 4) * -0.5 : 0;
}

static double sinc(double x) { return x == 0 ? 1 : sin(x * M_PI) / (x * M_PI); }
static double lanczos(double x) { return x < 3 ? sinc(x) * sinc(x / 3) : 0; }

static const struct {
    double (*weight)(double distance);
    double reach;
} filters[] = {
    [SL_BILINEAR] = {triangle, 1}, [SL_BICUBIC] = {cubic, 2}, [SL_LANCZOS] = {lanczos, 3}};

typedef struct {
    int64_t first, count;
} span;

/* One axis, worked out. */
typedef struct {
    sl_resample_axis axis;
    sl_filter filter;
    double step;    /* source pixels for each resized one */
    double stretch; /* of the filter: when shrinking, that is what keeps aliases out */
    span kept;      /* the resized pixels inside the crop */
    span read;      /* the stored pixels that make them */
    int64_t most_taps;
} line;

static double centre_of(const line *l, int64_t resized) {
    return ((double)resized + 0.5) * l->step;
}

/* The upright source pixels that make a resized one. */
static span sources_of(const line *l, int64_t resized) {
    if (l->axis.source == l->axis.resized) return (span){resized, 1};
    const double centre = centre_of(l, resized), reach = filters[l->filter].reach * l->stretch;
    const int64_t first = SL_MAX((int64_t)(centre - reach + 0.5), 0);
    return (span){first, SL_MIN((int64_t)(centre + reach + 0.5), l->axis.source) - first};
}

static span as_stored(const line *l, span upright) {
    if (l->axis.mirrored) upright.first = l->axis.source - upright.first - upright.count;
    return upright;
}

static line line_of(sl_resample_axis axis, sl_filter filter) {
    line l = {axis, filter, (double)axis.source / (double)axis.resized};
    l.stretch = fmax(l.step, 1);
    l.kept.first = SL_MAX(axis.crop_start, 0);
    l.kept.count = SL_MIN(axis.crop_start + axis.crop, axis.resized) - l.kept.first;
    const span first = sources_of(&l, l.kept.first),
               last = sources_of(&l, l.kept.first + l.kept.count - 1);
    l.read = as_stored(&l, (span){first.first, last.first + last.count - first.first});
    const int64_t taps =
        SL_MIN(2 * (int64_t)ceil(filters[filter].reach * l.stretch) + 1, axis.source);
    l.most_taps = (taps + SL_TAP_GROUP - 1) / SL_TAP_GROUP * SL_TAP_GROUP;
    return l;
}

static double weight_of(const line *l, int64_t resized, int64_t source) {
    const double distance = ((double)source - centre_of(l, resized) + 0.5) * (1 / l->stretch);
    return filters[l->filter].weight(fabs(distance));
}

static size_t aligned(size_t bytes) {
    return (bytes + SL_ALIGNMENT - 1) / SL_ALIGNMENT * SL_ALIGNMENT;
}

static size_t windows_bytes(const line *l) {
    return aligned((size_t)l->kept.count *
                   (sizeof(sl_window) + (size_t)l->most_taps * sizeof(int32_t)));
}

/* They count from the first pixel that is read. */
static const sl_window *make_windows(const line *l, void *memory) {
    sl_window *windows = memset(memory, 0, windows_bytes(l));
    int32_t *weights = (int32_t *)(windows + l->kept.count);
    for (int64_t w = 0; w < l->kept.count; w++, weights += l->most_taps) {
        const int64_t resized = l->kept.first + w;
        const span from = sources_of(l, resized);
        double total = 0;
        for (int64_t i = 0; i < from.count; i++) total += weight_of(l, resized, from.first + i);
        for (int64_t i = 0; i < from.count; i++)
            weights[l->axis.mirrored ? from.count - 1 - i : i] = (int32_t)lround(
                weight_of(l, resized, from.first + i) / total * (1 << SL_WEIGHT_BITS));
        windows[w] = (sl_window){(int32_t)(as_stored(l, from).first - l->read.first),
                                 (int32_t)from.count, weights};
    }
    return windows;
}

/* The first pass is rounded to bytes, so the order shows. This is Pillow 13's, which spares a tall
 * picture the slower pass on all its rows. */
static bool starts_with_y(const sl_resampling *how) {
    const int64_t lost_rows = how->y.source - how->y.resized;
    return lost_rows > 0 && lost_rows > 2 * (how->x.source - how->x.resized);
}

size_t sl_resample_scratch_bytes(const sl_resampling *how) {
    const line x = line_of(how->x, how->filter), y = line_of(how->y, how->filter);
    const int64_t between =
        starts_with_y(how) ? y.kept.count * x.read.count : x.kept.count * y.read.count;
    return windows_bytes(&x) + windows_bytes(&y) + aligned((size_t)between * 3 + SL_PIXELS_SLACK);
}

/* Pixels, and the bytes from one to the next along x and along y. One of the two is 3. */
typedef struct {
    uint8_t *data;
    int64_t steps[2];
} grid;

enum { X, Y };

/* Resamples `lines` lines along one axis. Where that axis is not the source's rows, the other one
 * must be the rows of both grids. */
static void run_pass(grid to, grid from, int axis, const line *l, int64_t lines, void *memory) {
    const sl_pass_kernels *kernels = sl_variant_best(sl_passes_variants);
    const bool across = from.steps[axis] == 3;
    const sl_pass pass = {to.data,
                          to.steps[axis],
                          from.data,
                          from.steps[across ? !axis : axis],
                          make_windows(l, memory),
                          l->kept.count};
    if (across)
        kernels->across(&pass, lines, to.steps[!axis]);
    else
        kernels->down(&pass, lines * 3);
}

static bool only_crops(const sl_resample_axis *axis) {
    return axis->source == axis->resized && !axis->mirrored;
}

void sl_resample(const sl_resampling *how, uint8_t *to, const uint8_t *from, void *scratch) {
    const line x = line_of(how->x, how->filter), y = line_of(how->y, how->filter);
    if (x.kept.count < x.axis.crop || y.kept.count < y.axis.crop)
        memset(to, 0, (size_t)(y.axis.crop * x.axis.crop * 3));
    grid result = {to, {3, x.axis.crop * 3}}, source = {(uint8_t *)from, {3, x.axis.source * 3}};
    if (how->transposed) source = (grid){source.data, {y.axis.source * 3, 3}};
    result.data += (x.kept.first - x.axis.crop_start) * 3 +
                   (y.kept.first - y.axis.crop_start) * result.steps[Y];
    source.data += x.read.first * source.steps[X] + y.read.first * source.steps[Y];
    if (!how->transposed && only_crops(&x.axis) && only_crops(&y.axis)) {
        for (int64_t row = 0; row < y.kept.count; row++)
            memcpy(result.data + row * result.steps[Y], source.data + row * source.steps[Y],
                   (size_t)x.kept.count * 3);
        return;
    }

    uint8_t *y_memory = (uint8_t *)scratch + windows_bytes(&x);
    grid between = {y_memory + windows_bytes(&y), {3, x.kept.count * 3}};
    if (starts_with_y(how)) {
        between.steps[Y] = x.read.count * 3;
        run_pass(between, source, Y, &y, x.read.count, y_memory);
        run_pass(result, between, X, &x, y.kept.count, scratch);
        return;
    }
    if (how->transposed) between = (grid){between.data, {y.read.count * 3, 3}};
    run_pass(between, source, X, &x, y.read.count, scratch);
    run_pass(result, between, Y, &y, x.kept.count, y_memory);
}
