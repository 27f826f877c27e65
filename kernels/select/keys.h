/* Keys: integers that are greater for the number that ranks first. All NaNs share one key, which is
 * that of the largest number, and both zeros share another. */
#pragma once

#include "engine/dtype.h"

/* The key, largest first, of a float whose bits were widened with their sign. */
static inline int64_t sl_float_key(int64_t bits, int64_t magnitude_mask, int64_t infinity) {
    int64_t magnitude = bits & magnitude_mask;
    return magnitude > infinity ? magnitude_mask : bits < 0 ? -magnitude : magnitude;
}

/* The keys of n numbers. A 64-bit type gives the high halves of its keys. */
void sl_make_keys(int32_t *keys, sl_dtype dtype, bool largest, const void *x, int64_t n);

/* The whole key of one float64 or int64. */
static inline int64_t sl_wide_key(sl_dtype dtype, bool largest, const void *x, int64_t index) {
    int64_t key;
    __builtin_memcpy(&key, (const char *)x + index * 8, sizeof key);
    if (dtype == SL_F64) key = sl_float_key(key, INT64_MAX, 0x7ffLL << 52);
    return largest ? key : ~key;
}
static inline int32_t sl_high_half(int64_t key) { return (int32_t)(key >> 32); }
static inline int32_t sl_low_half(int64_t key) { return (int32_t)((key & UINT32_MAX) + INT32_MIN); }
