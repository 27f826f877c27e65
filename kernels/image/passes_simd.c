/* These shuffle and pack bytes, which kernels/vector.h does not, so they are 256 bits wide for
 * every instruction set. */
#include "engine/status.h"
#include "kernels/image/passes.h"
#include "kernels/vector.h"

enum { ROWS = 4, BYTES = 32 }; /* that `across` and `down` take at once */

typedef int32_t vi4 __attribute__((vector_size(16)));

SL_INLINE __m256i half(void) { return _mm256_set1_epi32(1 << (SL_WEIGHT_BITS - 1)); }

SL_INLINE __m256i add_product(__m256i sum, __m256i values, int32_t weight) {
    return _mm256_add_epi32(sum, _mm256_mullo_epi32(values, _mm256_set1_epi32(weight)));
}

/* Each half holds four lanes of a and then four of b, as 16 bits. */
SL_INLINE __m256i narrow(__m256i a, __m256i b) {
    return _mm256_packs_epi32(_mm256_srai_epi32(a, SL_WEIGHT_BITS),
                              _mm256_srai_epi32(b, SL_WEIGHT_BITS));
}

/* Adds four pixels of two rows. Each half of the sum is one row's red, green and blue. */
SL_INLINE __m256i add_group(__m256i sum, const uint8_t *low, const uint8_t *high,
                            const int32_t *weights) {
    const __m256i pixels = _mm256_loadu2_m128i((const void *)high, (const void *)low);
    for (int tap = 0; tap < SL_TAP_GROUP; tap++) {
        const int32_t at = 3 * tap - 256; /* the three bytes above it select zeros */
        const __m256i spread = _mm256_setr_epi32(at, at + 1, at + 2, -1, at, at + 1, at + 2, -1);
        sum = add_product(sum, _mm256_shuffle_epi8(pixels, spread), weights[tap]);
    }
    return sum;
}

SL_INLINE void across_rows(const sl_pass *pass, const uint8_t *const from[ROWS],
                           uint8_t *const to[ROWS]) {
    for (int64_t w = 0; w < pass->window_count; w++) {
        const sl_window window = pass->windows[w];
        __m256i even = half(), odd = half();
        for (int64_t tap = 0; tap < window.count; tap += SL_TAP_GROUP) {
            const int64_t at = 3 * (window.first + tap);
            even = add_group(even, from[0] + at, from[2] + at, window.weights + tap);
            odd = add_group(odd, from[1] + at, from[3] + at, window.weights + tap);
        }
        const __m256i words = narrow(even, odd);
        const vi4 pixels = (vi4)_mm_packus_epi16(_mm256_castsi256_si128(words),
                                                 _mm256_extracti128_si256(words, 1));
        for (int row = 0; row < ROWS; row++)
            memcpy(to[row] + w * pass->window_step, &(int32_t){pixels[row]}, 3);
    }
}

static void across(const sl_pass *given, int64_t rows, int64_t to_step) {
    const sl_pass pass = *given; /* stores of bytes could change the original */
    for (int64_t first = 0; first < rows; first += ROWS) {
        const uint8_t *from[ROWS];
        uint8_t *to[ROWS];
        for (int i = 0; i < ROWS; i++) { /* the last row fills up the last round */
            const int64_t row = SL_MIN(first + i, rows - 1);
            from[i] = pass.from + row * pass.row_step;
            to[i] = pass.to + row * to_step;
        }
        across_rows(&pass, from, to);
    }
}

SL_INLINE __m256i mix_rows(const sl_window *window, const uint8_t *from, int64_t row_step) {
    __m256i sums[] = {half(), half(), half(), half()};
    for (int32_t tap = 0; tap < window->count; tap++) {
        const uint8_t *row = from + (window->first + tap) * row_step;
        for (int64_t i = 0; i < 4; i++)
            sums[i] = add_product(
                sums[i], _mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)(row + 8 * i))),
                window->weights[tap]);
    }
    const __m256i bytes = _mm256_packus_epi16(narrow(sums[0], sums[1]), narrow(sums[2], sums[3]));
    return _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}

static void down(const sl_pass *pass, int64_t bytes) {
    if (bytes < BYTES) {
        sl_passes_c.down(pass, bytes);
        return;
    }
    for (int64_t w = 0; w < pass->window_count; w++) {
        for (int64_t next = 0; next < bytes; next += BYTES) {
            const int64_t at = SL_MIN(next, bytes - BYTES); /* the last overlaps the one before */
            _mm256_storeu_si256((void *)(pass->to + w * pass->window_step + at),
                                mix_rows(&pass->windows[w], pass->from + at, pass->row_step));
        }
    }
}

const sl_pass_kernels SL_SIMD(sl_passes) = {across, down};
