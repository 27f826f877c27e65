/* Element types. */
#pragma once

#include "engine/status.h"

typedef enum {
    SL_NONE, /* no tensor */
    SL_F32,
    SL_F16,
    SL_BF16,
    SL_F64,
    SL_I8,
    SL_I16,
    SL_I32,
    SL_I64,
    SL_U8,
    SL_BOOL,   /* one byte, 0 or 1 */
    SL_STRING, /* an sl_string of valid UTF-8 */
    SL_BYTES,  /* an sl_string */
    SL_DTYPE_END,
} sl_dtype;

typedef struct {
    const char *data; /* not terminated */
    size_t size;
} sl_string;

bool sl_string_is(sl_string string, const char *text);

/* Sets of types. */
#define SL_TYPE(dtype) (1u << (dtype))
enum {
    SL_FLOATS = SL_TYPE(SL_F32) | SL_TYPE(SL_F16) | SL_TYPE(SL_BF16) | SL_TYPE(SL_F64),
    SL_INDICES = SL_TYPE(SL_I32) | SL_TYPE(SL_I64),
    SL_INTEGERS = SL_INDICES | SL_TYPE(SL_I8) | SL_TYPE(SL_I16) | SL_TYPE(SL_U8),
    SL_NUMBERS = SL_FLOATS | SL_INTEGERS,
    SL_TEXTS = SL_TYPE(SL_STRING) | SL_TYPE(SL_BYTES),
    SL_ANY_TYPE = SL_NUMBERS | SL_TYPE(SL_BOOL) | SL_TEXTS,
};

static inline bool sl_dtype_in(sl_dtype dtype, unsigned set) { return (SL_TYPE(dtype) & set) != 0; }
size_t sl_dtype_size(sl_dtype dtype);
const char *sl_dtype_name(sl_dtype dtype); /* NumPy's: float32, int64, ... */
sl_dtype sl_dtype_named(const char *name); /* SL_NONE if there is no such type */

/* The 16-bit floats. Narrowing rounds to the nearest, ties to even, and keeps NaN. */
float sl_f16_to_f32(uint16_t half);
uint16_t sl_f32_to_f16(float value);
float sl_bf16_to_f32(uint16_t half);
uint16_t sl_f32_to_bf16(float value);

/* Element `index` of an array of numbers or bools. For parameters and codecs, not for kernels.
 * Floats become integers towards zero, saturating, with NaN as 0; integers wrap. */
double sl_load_real(sl_dtype dtype, const void *data, int64_t index);
int64_t sl_load_integer(sl_dtype dtype, const void *data, int64_t index);
void sl_store_real(sl_dtype dtype, void *data, int64_t index, double value);
void sl_store_integer(sl_dtype dtype, void *data, int64_t index, int64_t value);
/* Whether the type holds that integer; a float type holds any, rounded. */
bool sl_dtype_holds(sl_dtype dtype, int64_t value);
