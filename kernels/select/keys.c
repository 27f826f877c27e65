#include "kernels/select/keys.h"

#define EACH(type, key)                                                                            \
    for (int64_t i = 0; i < n; i++) {                                                              \
        type bits;                                                                                 \
        __builtin_memcpy(&bits, (const type *)x + i, sizeof bits);                                 \
        keys[i] = (int32_t)(key) ^ flip;                                                           \
    }

void sl_make_keys(int32_t *keys, sl_dtype dtype, bool largest, const void *x, int64_t n) {
    const int32_t flip = largest ? 0 : -1;
    switch (dtype) {
    case SL_F16: EACH(int16_t, sl_float_key(bits, INT16_MAX, 0x7c00)); break;
    case SL_BF16: EACH(int16_t, sl_float_key(bits, INT16_MAX, 0x7f80)); break;
    case SL_F32: EACH(int32_t, sl_float_key(bits, INT32_MAX, 0x7f800000)); break;
    case SL_F64: EACH(int64_t, sl_high_half(sl_wide_key(SL_F64, true, &bits, 0))); break;
    case SL_I8: EACH(int8_t, bits); break;
    case SL_I16: EACH(int16_t, bits); break;
    case SL_I32: EACH(int32_t, bits); break;
    case SL_I64: EACH(int64_t, sl_high_half(bits)); break;
    default: EACH(uint8_t, bits);
    }
}
