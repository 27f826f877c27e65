/* The activations of recurrent layers. */
#pragma once

#include "engine/tensor.h"
#include "kernels/math/elementwise.h"

/* All are doubles, so that a list of these is a tensor of [count, 3]. */
typedef struct {
    double kind, alpha, beta;
} sl_gate_function;

/* Reads a name in ONNX's spelling or in snake_case. A function that has an alpha or a beta takes
 * the next of that list, which may be NULL; `used` counts those that are gone. */
sl_code sl_gate_function_read(sl_string name, const sl_tensor *const lists[2], int64_t used[2],
                              sl_gate_function *out, sl_status *st);

/* y = function(x clipped to -clip..clip), for float32 or float64. y may be x. */
void sl_gate_function_apply(const sl_gate_function *function, double clip,
                            const sl_elementwise_kernels *kernels, sl_dtype dtype, void *y,
                            const void *x, int64_t count);
