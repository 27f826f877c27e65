#include "kernels/math/convert.h"

#include <string.h>

enum { BLOCK = 256 };

static inline int64_t saturate(double x, int64_t lowest, int64_t highest) {
    if (x > (double)lowest && x < (double)highest) return (int64_t)x;
    return x > 0 ? highest : x < 0 ? lowest : 0;
}

#define SATURATE(x, lowest, highest) saturate(x, lowest, highest)
#define WRAP(x, lowest, highest) (x)

#define STORE(dtype, type, value)                                                                  \
    case dtype:                                                                                    \
        for (int64_t i = 0; i < n; i++) ((type *)to)[i] = (type)(value);                           \
        break;

#define DEFINE_FROM(name, type, narrow)                                                            \
    static void name(sl_dtype to_type, void *restrict to, const type *restrict x, int64_t n) {     \
        switch (to_type) {                                                                         \
            STORE(SL_F32, float, x[i])                                                             \
            STORE(SL_F16, uint16_t, sl_f32_to_f16((float)x[i]))                                    \
            STORE(SL_BF16, uint16_t, sl_f32_to_bf16((float)x[i]))                                  \
            STORE(SL_F64, double, x[i])                                                            \
            STORE(SL_I8, int8_t, narrow(x[i], INT8_MIN, INT8_MAX))                                 \
            STORE(SL_I16, int16_t, narrow(x[i], INT16_MIN, INT16_MAX))                             \
            STORE(SL_I32, int32_t, narrow(x[i], INT32_MIN, INT32_MAX))                             \
            STORE(SL_I64, int64_t, narrow(x[i], INT64_MIN, INT64_MAX))                             \
            STORE(SL_U8, uint8_t, narrow(x[i], 0, UINT8_MAX))                                      \
            STORE(SL_BOOL, uint8_t, x[i] != 0)                                                     \
        default: break;                                                                            \
        }                                                                                          \
    }

DEFINE_FROM(from_f32, float, SATURATE)
DEFINE_FROM(from_f64, double, SATURATE)
DEFINE_FROM(from_i8, int8_t, WRAP)
DEFINE_FROM(from_i16, int16_t, WRAP)
DEFINE_FROM(from_i32, int32_t, WRAP)
DEFINE_FROM(from_i64, int64_t, WRAP)
DEFINE_FROM(from_u8, uint8_t, WRAP)

static void from_half(sl_dtype to_type, char *to, float (*widen)(uint16_t), const uint16_t *x,
                      int64_t n) {
    float wide[BLOCK];
    for (int64_t at = 0; at < n; at += BLOCK) {
        int64_t count = SL_MIN(n - at, BLOCK);
        for (int64_t i = 0; i < count; i++) wide[i] = widen(x[at + i]);
        from_f32(to_type, to + (size_t)at * sl_dtype_size(to_type), wide, count);
    }
}

void sl_convert_array(sl_dtype to_type, void *to, sl_dtype from_type, const void *from, int64_t n) {
    if (to_type == from_type) {
        if (n > 0) memcpy(to, from, (size_t)n * sl_dtype_size(to_type));
        return;
    }
    switch (from_type) {
    case SL_F32: from_f32(to_type, to, from, n); break;
    case SL_F16: from_half(to_type, to, sl_f16_to_f32, from, n); break;
    case SL_BF16: from_half(to_type, to, sl_bf16_to_f32, from, n); break;
    case SL_F64: from_f64(to_type, to, from, n); break;
    case SL_I8: from_i8(to_type, to, from, n); break;
    case SL_I16: from_i16(to_type, to, from, n); break;
    case SL_I32: from_i32(to_type, to, from, n); break;
    case SL_I64: from_i64(to_type, to, from, n); break;
    default: from_u8(to_type, to, from, n); break;
    }
}
