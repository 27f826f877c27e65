/* What convolutions and their transposes share. */
#pragma once

#include "kernels/spatial/conv.h"
#include "nodes/spatial/sliding.h"

enum { SL_CONV_X, SL_CONV_WEIGHTS, SL_CONV_BIAS };
enum { SL_CONV_GROUPS = SL_SLIDING_END };

/* clang-format off */
#define SL_FILTER_ATTRIBUTES \
    SL_SLIDING_ATTRIBUTES, \
    {"groups", SL_ATTR_INTEGER, \
     "Channels and filters are cut into this many groups, which do not meet.", {.integer = 1}, \
     .onnx = "group"}
/* clang-format on */

/* Weights are [filters, channels / groups, ...], or if `transposed` [channels, filters / groups,
 * ...]. */
sl_code sl_filters_check_weights(const sl_call *call, bool transposed);
/* The same, and that x, with its channels first, and the bias fit them. */
sl_code sl_filters_check(const sl_call *call, const sl_tensor *x, bool transposed,
                         sl_dim *out_filters);
/* Of checked weights whose shape is known. */
sl_conv_shape sl_filters_shape(const sl_call *call, bool transposed);
/* map_axis: images stay apart. */
int sl_filters_map_axis(const sl_call *call, int input, int axis);
