/* What the vector loops of this folder share. */
#pragma once

#include "kernels/copy/loops.h"
#include "kernels/vector.h"

void SL_SIMD(sl_transpose_tile)(const sl_tile *tile);

/* A store past the caches, which spares reading the line first. `to` is aligned to a vector. */
SL_INLINE void sl_stream(char *to, vf v) {
#if SL_LANES == 8
    _mm256_stream_ps((float *)to, v);
#elif defined(__AVX512F__)
    _mm512_stream_ps((float *)to, v);
#else
    vf_store((float *)to, v);
#endif
}

/* The address may lie outside the data, so it is no pointer's to compute. */
SL_INLINE void sl_fetch(const char *from, int64_t ahead) {
    __asm__("prefetcht1 (%0,%1)" : : "r"(from), "r"(ahead));
}
