/* A few vectors of sums stay in registers while the taps pass by. */
#include "kernels/nn/tiles.h"
#include "kernels/spatial/depthwise.h"

enum { SUMS = 6 };

/* Where those vectors lie. */
typedef struct {
    int64_t y, x, weights;
    int64_t y_step, x_step;
} place;

/* In a plain signal, the lanes are outputs, and they share a weight. */
SL_INLINE void add(const sl_depthwise_run *r, place at, int count, int lanes, bool signal) {
    float *y = r->y + at.y;
    vf sums[SUMS];
    UNROLL for (int i = 0; i < count; i++) sums[i] = vf_get(y + i * at.y_step, lanes, 0);
    for (int64_t down = 0; down < r->down.taps; down++) {
        int64_t x = at.x + down * r->down.x_step, w = at.weights + down * r->down.weights_step;
        for (int64_t across = 0; across < r->across.taps; across++) {
            const vf weights = signal ? vf_set(r->weights[w]) : vf_get(r->weights + w, lanes, 0);
            UNROLL for (int i = 0; i < count; i++) sums[i] =
                vf_fma(vf_get(r->x + x + i * at.x_step, lanes, 0), weights, sums[i]);
            x += r->across.x_step;
            w += r->across.weights_step;
        }
    }
    UNROLL for (int i = 0; i < count; i++) vf_put(y + i * at.y_step, sums[i], lanes);
}

static void add_signal(const sl_depthwise_run *r) {
    const int64_t block = (int64_t)SUMS * SL_LANES;
    int64_t i = 0;
    for (; i + block <= r->count; i += block)
        add(r, (place){i, i, 0, SL_LANES, SL_LANES}, SUMS, SL_LANES, true);
    SL_EACH_VECTOR(at, lanes, r->count - i, add(r, (place){i + at, i + at}, 1, lanes, true));
}

SL_INLINE void add_outputs(const sl_depthwise_run *r, int64_t first, int count) {
    SL_EACH_VECTOR(c, lanes, r->channels, {
        const place at = {first * r->channels + c, first * r->x_step + c, c, r->channels,
                          r->x_step};
        add(r, at, count, lanes, false);
    });
}

static void add_taps(const sl_depthwise_run *run) {
    const sl_depthwise_run r = *run; /* which no store to y can change */
    if (r.channels == 1 && r.x_step == 1) {
        add_signal(&r);
        return;
    }
    int64_t i = 0;
    for (; i + SUMS <= r.count; i += SUMS) add_outputs(&r, i, SUMS);
    for (; i + 2 <= r.count; i += 2) add_outputs(&r, i, 2);
    if (i < r.count) add_outputs(&r, i, 1);
}

const sl_depthwise_kernels SL_SIMD(sl_depthwise) = {add_taps};
