#include <float.h>
#include <math.h>

#include "kernels/math/softmax.h"
#include "kernels/math/vector_math.h"

enum { MOST_HELD = 8 }; /* vectors of a row that stay in registers */

/* Rows that take exactly `vectors` registers: one read and one write. */
SL_INLINE void held_rows(float *y, const float *x, int64_t rows, int64_t width, int vectors) {
    const int64_t last = vectors - 1;
    const int tail = (int)(width - last * SL_LANES);
    for (int64_t r = 0; r < rows; r++, x += width, y += width) {
        vf held[MOST_HELD];
        vf top = held[last] = vf_load_part(x + last * SL_LANES, tail, -INFINITY);
#pragma GCC unroll 8
        for (int64_t v = 0; v < last; v++) top = vf_max(top, held[v] = vf_load(x + v * SL_LANES));
        float largest = vf_largest(top);
        vf sum = held[last] = vf_exp_nonpositive(held[last] - largest);
#pragma GCC unroll 8
        for (int64_t v = 0; v < last; v++) sum += held[v] = vf_exp_nonpositive(held[v] - largest);
        float factor = 1 / vf_sum(sum);
#pragma GCC unroll 8
        for (int64_t v = 0; v < last; v++) vf_store(y + v * SL_LANES, held[v] * factor);
        vf_store_part(y + last * SL_LANES, held[last] * factor, tail);
    }
}

static float largest_of(const float *x, int64_t n) {
    vf even = vf_set(-FLT_MAX), odd = even;
    for (; n >= 2L * SL_LANES; n -= 2L * SL_LANES, x += 2L * SL_LANES) {
        even = vf_max(vf_load(x), even);
        odd = vf_max(vf_load(x + SL_LANES), odd);
    }
    SL_EACH_VECTOR(i, lanes, n, even = vf_max(vf_get(x + i, lanes, -INFINITY), even));
    return vf_largest(vf_max(even, odd));
}

/* Memory is idle during the exponentials, so the elements `ahead` further on are fetched meanwhile.
 */
SL_INLINE sl_softmax_piece measure(float *y, const float *x, int64_t n, int64_t ahead) {
    float largest = largest_of(x, n);
    vf sum = vf_set(0);
    SL_EACH_VECTOR(i, lanes, n, {
        __builtin_prefetch(x + i + ahead, 0, 2);
        vf power = vf_exp_nonpositive(vf_get(x + i, lanes, -INFINITY) - largest);
        if (y) vf_put(y + i, power, lanes);
        sum += power;
    });
    return (sl_softmax_piece){largest, vf_sum(sum)};
}

static sl_softmax_piece piece(float *y, const float *x, int64_t n) {
    return y ? measure(y, x, n, 0) : measure(NULL, x, n, 0);
}

static void long_row(float *y, const float *x, int64_t n, int64_t ahead) {
    float factor = 1 / measure(y, x, n, ahead).sum;
    SL_EACH_VECTOR(i, lanes, n, vf_put(y + i, vf_get(y + i, lanes, 0) * factor, lanes));
}

static void log_row(float *y, const float *x, int64_t n, int64_t ahead) {
    sl_softmax_piece row = measure(NULL, x, n, ahead);
    float log_sum = logf(row.sum);
    SL_EACH_VECTOR(i, lanes, n,
                   vf_put(y + i, vf_get(x + i, lanes, 0) - row.largest - log_sum, lanes));
}

static void along_rows(float *y, const float *x, int64_t rows, int64_t width, bool log) {
    switch (log ? 0 : (width + SL_LANES - 1) / SL_LANES) {
    case 1: held_rows(y, x, rows, width, 1); break;
    case 2: held_rows(y, x, rows, width, 2); break;
    case 3: held_rows(y, x, rows, width, 3); break;
    case 4: held_rows(y, x, rows, width, 4); break;
    case 5: held_rows(y, x, rows, width, 5); break;
    case 6: held_rows(y, x, rows, width, 6); break;
    case 7: held_rows(y, x, rows, width, 7); break;
    case MOST_HELD: held_rows(y, x, rows, width, MOST_HELD); break;
    default:
        for (int64_t r = 0; r < rows; r++)
            (log ? log_row : long_row)(y + r * width, x + r * width, width,
                                       r + 1 < rows ? width : 0);
    }
}

/* One column to a lane. `end` is the height times the stride. */
SL_INLINE void strip(float *y, const float *x, int lanes, int64_t end, int64_t stride, bool log) {
    vf largest = vf_set(-FLT_MAX), sum = vf_set(0), lost = vf_set(0);
    for (int64_t i = 0; i < end; i += stride) largest = vf_max(vf_get(x + i, lanes, 0), largest);
    for (int64_t i = 0; i < end; i += stride) {
        vf shifted = vf_get(x + i, lanes, 0) - largest, power = vf_exp_nonpositive(shifted);
        vf_put(y + i, log ? shifted : power, lanes);
        /* Kahan's sum, since a single lane adds up the whole column, however tall. */
        vf term = power - lost, next = sum + term;
        lost = (next - sum) - term;
        sum = next;
    }
    vf last = log ? vf_log(sum) : 1 / sum;
    for (int64_t i = 0; i < end; i += stride) {
        vf kept = vf_get(y + i, lanes, 0);
        vf_put(y + i, log ? kept - last : kept * last, lanes);
    }
}

static void down_columns(float *y, const float *x, int64_t columns, int64_t height, int64_t stride,
                         bool log) {
    SL_EACH_VECTOR(c, lanes, columns, strip(y + c, x + c, lanes, height * stride, stride, log));
}

const sl_softmax_kernels SL_SIMD(sl_softmax) = {along_rows, down_columns, piece};
