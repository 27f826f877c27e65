#include "engine/dtype.h"

#include <math.h>
#include <string.h>

static const struct {
    const char *name;
    size_t size;
    int64_t low, high; /* of integers */
} types[SL_DTYPE_END] = {
    [SL_NONE] = {"none", 0},
    [SL_F32] = {"float32", 4},
    [SL_F16] = {"float16", 2},
    [SL_BF16] = {"bfloat16", 2},
    [SL_F64] = {"float64", 8},
    [SL_I8] = {"int8", 1, INT8_MIN, INT8_MAX},
    [SL_I16] = {"int16", 2, INT16_MIN, INT16_MAX},
    [SL_I32] = {"int32", 4, INT32_MIN, INT32_MAX},
    [SL_I64] = {"int64", 8, INT64_MIN, INT64_MAX},
    [SL_U8] = {"uint8", 1, 0, UINT8_MAX},
    [SL_BOOL] = {"bool", 1, 0, 1},
    [SL_STRING] = {"string", sizeof(sl_string)},
    [SL_BYTES] = {"bytes", sizeof(sl_string)},
};

bool sl_string_is(sl_string string, const char *text) {
    return strlen(text) == string.size &&
           (string.size == 0 || memcmp(string.data, text, string.size) == 0);
}

size_t sl_dtype_size(sl_dtype dtype) { return types[dtype].size; }
const char *sl_dtype_name(sl_dtype dtype) { return types[dtype].name; }

sl_dtype sl_dtype_named(const char *name) {
    for (sl_dtype dtype = SL_F32; dtype < SL_DTYPE_END; dtype++)
        if (strcmp(types[dtype].name, name) == 0) return dtype;
    return SL_NONE;
}

bool sl_dtype_holds(sl_dtype dtype, int64_t value) {
    return sl_dtype_in(dtype, SL_FLOATS) ||
           (value >= types[dtype].low && value <= types[dtype].high);
}

typedef union {
    float value;
    uint32_t bits;
} single;

float sl_bf16_to_f32(uint16_t half) { return (single){.bits = (uint32_t)half << 16}.value; }

uint16_t sl_f32_to_bf16(float value) {
    uint32_t bits = (single){value}.bits;
    if (isnan(value)) return (uint16_t)(bits >> 16 | 0x40);
    return (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

float sl_f16_to_f32(uint16_t half) {
    uint32_t size = half & 0x7fffu;
    single out = {.bits = (size << 13) + ((127u - 15) << 23)};
    if (size >= 0x7c00) out.bits |= 0x7f800000;
    if (size < 0x400) out.value = (float)size * 0x1p-24f;
    out.bits |= (uint32_t)(half & 0x8000) << 16;
    return out.value;
}

uint16_t sl_f32_to_f16(float value) {
    uint32_t sign = (single){value}.bits >> 16 & 0x8000;
    single size = {fabsf(value)};
    if (isnan(value)) return (uint16_t)(sign | 0x7e00);
    if (size.value >= 65520) return (uint16_t)(sign | 0x7c00);
    if (size.value < 0x1p-14f) return (uint16_t)(sign | (uint32_t)lrintf(size.value * 0x1p24f));
    uint32_t rounded = size.bits + 0xfff + (size.bits >> 13 & 1);
    return (uint16_t)(sign | (rounded - ((127u - 15) << 23)) >> 13);
}

static int64_t truncated(sl_dtype dtype, double value) {
    if (dtype == SL_BOOL) return value != 0;
    if (isnan(value)) return 0;
    if (value <= (double)types[dtype].low) return types[dtype].low;
    return value >= (double)types[dtype].high ? types[dtype].high : (int64_t)value;
}

double sl_load_real(sl_dtype dtype, const void *data, int64_t index) {
    switch (dtype) {
    case SL_F32: return ((const float *)data)[index];
    case SL_F16: return sl_f16_to_f32(((const uint16_t *)data)[index]);
    case SL_BF16: return sl_bf16_to_f32(((const uint16_t *)data)[index]);
    case SL_F64: return ((const double *)data)[index];
    default: return (double)sl_load_integer(dtype, data, index);
    }
}

int64_t sl_load_integer(sl_dtype dtype, const void *data, int64_t index) {
    switch (dtype) {
    case SL_I8: return ((const int8_t *)data)[index];
    case SL_I16: return ((const int16_t *)data)[index];
    case SL_I32: return ((const int32_t *)data)[index];
    case SL_I64: return ((const int64_t *)data)[index];
    case SL_U8:
    case SL_BOOL: return ((const uint8_t *)data)[index];
    default:
        return sl_dtype_in(dtype, SL_FLOATS) ? truncated(SL_I64, sl_load_real(dtype, data, index))
                                             : 0;
    }
}

void sl_store_real(sl_dtype dtype, void *data, int64_t index, double value) {
    switch (dtype) {
    case SL_F32: ((float *)data)[index] = (float)value; break;
    case SL_F16: ((uint16_t *)data)[index] = sl_f32_to_f16((float)value); break;
    case SL_BF16: ((uint16_t *)data)[index] = sl_f32_to_bf16((float)value); break;
    case SL_F64: ((double *)data)[index] = value; break;
    default: sl_store_integer(dtype, data, index, truncated(dtype, value));
    }
}

void sl_store_integer(sl_dtype dtype, void *data, int64_t index, int64_t value) {
    switch (dtype) {
    case SL_I8:
    case SL_U8: ((uint8_t *)data)[index] = (uint8_t)value; break;
    case SL_I16: ((uint16_t *)data)[index] = (uint16_t)value; break;
    case SL_I32: ((uint32_t *)data)[index] = (uint32_t)value; break;
    case SL_I64: ((int64_t *)data)[index] = value; break;
    case SL_BOOL: ((uint8_t *)data)[index] = value != 0; break;
    default:
        if (sl_dtype_in(dtype, SL_FLOATS)) sl_store_real(dtype, data, index, (double)value);
    }
}
