/* The plain reference, straight from the polynomials. */
#include "kernels/spatial/winograd_kernels.h"

#include <math.h>

/* Of the m + 1 finite points. */
static double place(int m, int point) {
    static const double two[] = {0, 1, -1};
    static const double four[] = {0, SL_WINOGRAD_A, -SL_WINOGRAD_A, SL_WINOGRAD_B, -SL_WINOGRAD_B};
    return m == 2 ? two[point] : four[point];
}

/* How much an input adds to a point: a coefficient of the polynomial that is 0 at all others. */
static double input_share(int m, int point, int input) {
    double terms[SL_WINOGRAD_SIDE + 1] = {0, 1}; /* after a 0, from the constant one up */
    for (int other = 0; other <= m; other++)
        for (int i = SL_WINOGRAD_SIDE; other != point && i > 0; i--)
            terms[i] = terms[i - 1] - place(m, other) * terms[i];
    return terms[input + 1];
}

static double output_share(int m, int output, int point) {
    return point > m ? output == m - 1 : pow(place(m, point), output);
}

double sl_winograd_filter_share(int m, int point, int tap) {
    if (point > m) return tap == 2;
    double share = pow(place(m, point), tap);
    for (int other = 0; other <= m; other++)
        if (other != point) share /= place(m, point) - place(m, other);
    return share;
}

typedef double shares[SL_WINOGRAD_SIDE][SL_WINOGRAD_SIDE];

static float weigh_square(int side, const double downs[], const double acrosses[],
                          const float *const from[], int64_t channel) {
    double sum = 0;
    for (int down = 0; down < side; down++)
        for (int across = 0; downs[down] != 0 && across < side; across++)
            sum += downs[down] * acrosses[across] * from[down * side + across][channel];
    return (float)sum;
}

/* From a square of m + 2 to one of `side`, along both axes. */
static void transform(int m, int side, double (*share)(int, int, int), float *const to[],
                      const float *const from[], int64_t channels) {
    shares by = {{0}};
    for (int i = 0; i < side; i++)
        for (int k = 0; k < m + 2; k++) by[i][k] = share(m, i, k);
    for (int i = 0; i < side; i++)
        for (int k = 0; k < side; k++)
            for (int64_t c = 0; c < channels; c++)
                to[i * side + k][c] = weigh_square(m + 2, by[i], by[k], from, c);
}

static void to_points(int m, float *points, int64_t step, const float *const pixels[],
                      int64_t channels) {
    float *each[SL_WINOGRAD_POINTS] = {0};
    for (int p = 0; p < (m + 2) * (m + 2); p++) each[p] = points + p * step;
    transform(m, m + 2, input_share, each, pixels, channels);
}

static void to_pixels(int m, float *const pixels[], const float *points, int64_t step,
                      int64_t channels) {
    const float *each[SL_WINOGRAD_POINTS] = {0};
    for (int p = 0; p < (m + 2) * (m + 2); p++) each[p] = points + p * step;
    transform(m, m, output_share, pixels, each, channels);
}

const sl_winograd_kernels sl_winograd_c = {to_points, to_pixels};
SL_DEFINE_VARIANTS(sl_winograd_kernels, sl_winograd);
