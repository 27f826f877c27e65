/* What the kernels that keep a tile in registers share. For *_simd.c files. */
#pragma once

#include "kernels/vector.h"

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define UNROLL /* instrumenting the unrolled tiles takes the compiler over a minute */
#else
#define UNROLL _Pragma("GCC unroll 16")
#endif

#define EIGHT_LANES(f, s, i)                                                                       \
    f(i, s), f((i) + 1, s), f((i) + 2, s), f((i) + 3, s), f((i) + 4, s), f((i) + 5, s),            \
        f((i) + 6, s), f((i) + 7, s)
#if SL_LANES == 16
#define ALL_LANES(f, s) EIGHT_LANES(f, s, 0), EIGHT_LANES(f, s, 8)
#else
#define ALL_LANES(f, s) EIGHT_LANES(f, s, 0)
#endif
#ifdef __clang__
#define SHUFFLE(a, b, f, s) __builtin_shufflevector(a, b, ALL_LANES(f, s))
#else
#define SHUFFLE(a, b, f, s) __builtin_shuffle(a, b, (vi){ALL_LANES(f, s)})
#endif
#define UPPER_LANE(i, s) ((i) + ((i) / (s) % 2) * (SL_LANES - (s)))
#define LOWER_LANE(i, s) (UPPER_LANE(i, s) + (s))

/* Within every square of 2s by 2s elements, swaps the two quarters off the diagonal. */
#define SWAP_QUARTERS(square, s)                                                                   \
    UNROLL for (int i = 0; i < SL_LANES; i++) {                                                    \
        if (i & (s)) continue;                                                                     \
        vf upper = (square)[i], lower = (square)[i + (s)];                                         \
        (square)[i] = SHUFFLE(upper, lower, UPPER_LANE, s);                                        \
        (square)[i + (s)] = SHUFFLE(upper, lower, LOWER_LANE, s);                                  \
    }

SL_INLINE void vf_transpose(vf square[SL_LANES]) {
    SWAP_QUARTERS(square, 1)
    SWAP_QUARTERS(square, 2)
    SWAP_QUARTERS(square, 4)
#if SL_LANES == 16
    SWAP_QUARTERS(square, 8)
#endif
}
