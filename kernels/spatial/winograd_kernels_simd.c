/* Opposite points share their even and odd halves. */
#include <stddef.h>

#include "kernels/nn/tiles.h"
#include "kernels/spatial/winograd_kernels.h"

#define A SL_WINOGRAD_A
#define B SL_WINOGRAD_B
enum { SIDE = SL_WINOGRAD_SIDE };

/* a * k + b */
SL_INLINE vf add_times(vf a, float k, vf b) { return vf_fma(a, vf_set(k), b); }

SL_INLINE void line_to_points(int m, vf p[SIDE], const vf d[SIDE]) {
    if (m == 2) {
        p[0] = d[2] - d[0];
        p[1] = d[2] + d[1];
        p[2] = d[2] - d[1];
        p[3] = d[3] - d[1];
        return;
    }
    const vf even_a = add_times(d[2], -B * B, d[4]), odd_a = add_times(d[1], -B * B, d[3]);
    const vf even_b = add_times(d[2], -A * A, d[4]), odd_b = add_times(d[1], -A * A, d[3]);
    p[0] = add_times(add_times(d[0], -B * B, d[2]), -A * A, even_a);
    p[1] = add_times(odd_a, A, even_a);
    p[2] = add_times(odd_a, -A, even_a);
    p[3] = add_times(odd_b, B, even_b);
    p[4] = add_times(odd_b, -B, even_b);
    p[5] = add_times(odd_a, -A * A, add_times(d[3], -B * B, d[5]));
}

SL_INLINE void line_to_pixels(int m, vf y[SIDE], const vf p[SIDE]) {
    const vf even_a = p[1] + p[2], odd_a = p[1] - p[2];
    if (m == 2) {
        y[0] = p[0] + even_a;
        y[1] = odd_a + p[3];
        return;
    }
    const vf even_b = p[3] + p[4], odd_b = p[3] - p[4];
    y[0] = p[0] + even_a + even_b;
    y[1] = add_times(odd_a, A, odd_b * B);
    y[2] = add_times(even_a, A * A, even_b * (B * B));
    y[3] = add_times(odd_a, A * A * A, add_times(odd_b, B * B * B, p[5]));
}

#define EACH(i, count) UNROLL for (ptrdiff_t i = 0; i < (count); i++)

SL_INLINE void vector_to_points(int m, float *points, int64_t step, const float *const pixels[],
                                int64_t c, int lanes) {
    vf columns[SIDE][SIDE], in[SIDE], out[SIDE];
    for (ptrdiff_t across = 0; across < m + 2; across++) {
        EACH(i, m + 2) in[i] = vf_get(pixels[i * (m + 2) + across] + c, lanes, 0);
        line_to_points(m, out, in);
        EACH(i, m + 2) columns[i][across] = out[i];
    }
    for (ptrdiff_t down = 0; down < m + 2; down++) {
        line_to_points(m, out, columns[down]);
        EACH(i, m + 2) vf_put(points + (down * (m + 2) + i) * step + c, out[i], lanes);
    }
}

SL_INLINE void vector_to_pixels(int m, float *const pixels[], const float *points, int64_t step,
                                int64_t c, int lanes) {
    vf columns[SIDE][SIDE], in[SIDE], out[SIDE];
    for (ptrdiff_t across = 0; across < m + 2; across++) {
        EACH(i, m + 2) in[i] = vf_get(points + (i * (m + 2) + across) * step + c, lanes, 0);
        line_to_pixels(m, out, in);
        EACH(i, m) columns[i][across] = out[i];
    }
    for (ptrdiff_t down = 0; down < m; down++) {
        line_to_pixels(m, out, columns[down]);
        EACH(i, m) vf_put(pixels[down * m + i] + c, out[i], lanes);
    }
}

static void to_points(int m, float *points, int64_t step, const float *const pixels[],
                      int64_t channels) {
    if (m == 2)
        SL_EACH_VECTOR(c, lanes, channels, vector_to_points(2, points, step, pixels, c, lanes));
    else
        SL_EACH_VECTOR(c, lanes, channels, vector_to_points(4, points, step, pixels, c, lanes));
}

static void to_pixels(int m, float *const pixels[], const float *points, int64_t step,
                      int64_t channels) {
    if (m == 2)
        SL_EACH_VECTOR(c, lanes, channels, vector_to_pixels(2, pixels, points, step, c, lanes));
    else
        SL_EACH_VECTOR(c, lanes, channels, vector_to_pixels(4, pixels, points, step, c, lanes));
}

const sl_winograd_kernels SL_SIMD(sl_winograd) = {to_points, to_pixels};
