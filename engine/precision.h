/* The arithmetic of products with constant weights. Tensors stay float32 in every one. */
#pragma once

typedef enum {
    SL_PRECISION_F32,
    SL_PRECISION_BF16,
    SL_PRECISION_INT8,
    SL_PRECISION_END,
} sl_precision;

/* As flags and configs write them; ends with NULL. */
static const char *const sl_precision_names[SL_PRECISION_END + 1] = {"f32", "bf16", "int8"};
