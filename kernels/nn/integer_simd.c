#include "engine/status.h"
#include "kernels/nn/integer.h"
#include "kernels/nn/tiles.h"

typedef uint32_t vu __attribute__((vector_size(sizeof(vi))));

/* In each lane, the products of the two pairs of int16, added. */
SL_INLINE vu multiply_pairs(vu a, vu b) {
#if SL_LANES == 8
    return (vu)_mm256_madd_epi16((__m256i)a, (__m256i)b);
#elif defined(__AVX512F__)
    return (vu)_mm512_madd_epi16((__m512i)a, (__m512i)b);
#else
    return (vu)(((vi)(a << 16) >> 16) * ((vi)(b << 16) >> 16) + ((vi)a >> 16) * ((vi)b >> 16));
#endif
}

static void widen_range(float range[2], const float *x, int64_t count) {
    vf lowest = vf_set(range[0]), highest = vf_set(range[1]);
    SL_EACH_VECTOR(at, lanes, count, {
        const vf v = vf_get(x + at, lanes, __builtin_nanf(""));
        lowest = vf_min(v, lowest);
        highest = vf_max(v, highest);
    });
    range[0] = -vf_largest(-lowest);
    range[1] = vf_largest(highest);
}

static void quantise_bytes(uint8_t *y, const float *x, int64_t count, sl_quantum quantum) {
    typedef uint8_t bytes __attribute__((vector_size(SL_LANES)));
    typedef int16_t halves __attribute__((vector_size(SL_LANES * 2)));
    const vf lowest = vf_set((float)(quantum.lowest - quantum.zero));
    const vf highest = vf_set((float)(quantum.highest - quantum.zero));
    SL_EACH_VECTOR(at, lanes, count, {
        const vf q = vf_min(vf_max(vf_get(x + at, lanes, 0) / quantum.scale, lowest), highest);
        /* Adding 1.5 * 2^23 rounds to an integer, and leaves it in the lowest bits. */
        const vi whole = (vi)(q + 0x1.8p23f) + quantum.zero;
        const bytes narrow = __builtin_convertvector(__builtin_convertvector(whole, halves), bytes);
        memcpy(y + at, &narrow, (size_t)lanes);
    });
}

enum { TILE_ROWS = 6, VECTORS = 2, PANEL_WIDTH = VECTORS * SL_LANES };

/* With few rows the weights come from far away, so each tile fetches its share of the next panel.
 */
SL_INLINE void tile(const sl_integer_block *block, int64_t row, int rows) {
    const int64_t step = sizeof(vu[VECTORS]), pace = step * rows / block->rows + 1;
    uintptr_t ahead = (uintptr_t)block->panel +
                      (uintptr_t)(step * block->pairs * (block->rows + row) / block->rows);
    const int64_t stride = 2 * block->pairs;
    const int16_t *a = block->a + row * stride, *end = a + stride, *b = block->panel;
    vu sums[TILE_ROWS][VECTORS];
    UNROLL for (int i = 0; i < rows; i++) sums[i][0] = sums[i][1] = (vu){0};
    for (; a < end; a += 2, b += (ptrdiff_t)2 * PANEL_WIDTH) {
        __builtin_prefetch((const void *)ahead, 0, 2); // NOLINT(performance-no-int-to-ptr)
        ahead += (uintptr_t)pace;
        vu left, right;
        memcpy(&left, b, sizeof left);
        memcpy(&right, b + PANEL_WIDTH, sizeof right);
        UNROLL for (int i = 0; i < rows; i++) {
            uint32_t pair;
            memcpy(&pair, a + i * stride, sizeof pair);
            sums[i][0] += multiply_pairs(pair + (vu){0}, left);
            sums[i][1] += multiply_pairs(pair + (vu){0}, right);
#if SL_LANES == 8
            /* Left to itself, the compiler multiplies ahead and runs out of registers. */
            __asm__ volatile("" : "+x"(sums[i][0]), "+x"(sums[i][1]));
#endif
        }
    }
    UNROLL for (int i = 0; i < rows; i++) {
        float *c = (float *)(block->c + (row + i) * block->c_stride);
        vf_put(c, (vf)sums[i][0], SL_MIN(block->width, SL_LANES));
        if (block->width > SL_LANES) vf_put(c + SL_LANES, (vf)sums[i][1], block->width - SL_LANES);
    }
}

static void multiply(const sl_integer_block *block) {
    int64_t row = 0;
    for (; row + TILE_ROWS <= block->rows; row += TILE_ROWS) tile(block, row, TILE_ROWS);
    switch (block->rows - row) {
    case 1: tile(block, row, 1); break;
    case 2: tile(block, row, 2); break;
    case 3: tile(block, row, 3); break;
    case 4: tile(block, row, 4); break;
    case 5: tile(block, row, 5); break;
    default: break;
    }
}

const sl_integer_kernels SL_SIMD(sl_integer) = {PANEL_WIDTH, widen_range, quantise_bytes, multiply};
