/* What operators that slide a window over [images, channels, ...] share: its attributes, and the
 * sizes that follow from them. */
#pragma once

#include "engine/op.h"
#include "kernels/spatial/conv.h"

/* Such an operator's table starts with SL_SLIDING_ATTRIBUTES. */
enum {
    SL_SLIDING_KERNEL_SHAPE,
    SL_SLIDING_STRIDES,
    SL_SLIDING_DILATIONS,
    SL_SLIDING_PADS,
    SL_SLIDING_AUTO_PAD,
    SL_SLIDING_END,
};

extern const char *const sl_auto_pad_names[];

/* clang-format off */
#define SL_SLIDING_ATTRIBUTES \
    {"kernel_shape", SL_ATTR_INTEGERS, "The window's taps along each spatial axis."}, \
    {"strides", SL_ATTR_INTEGERS, "From window to window, for each spatial axis; 1 by default."}, \
    {"dilations", SL_ATTR_INTEGERS, "From tap to tap, for each spatial axis; 1 by default."}, \
    {"pads", SL_ATTR_INTEGERS, "Padding before each spatial axis, then after each; 0 by default."}, \
    {"auto_pad", SL_ATTR_CHOICE, \
     "SAME pads so that size / stride windows fit, rounded up, with an odd one after (UPPER) or " \
     "before (LOWER). VALID does not pad.", .choices = sl_auto_pad_names}
/* clang-format on */

/* Checks the attributes against x and the window's `taps`, one for each spatial axis, and fills the
 * last entries of out_axes. While planning, those may hold symbolic dimensions. */
sl_code sl_sliding_resolve(const sl_call *call, const sl_tensor *x, const sl_dim taps[],
                           sl_sliding_axis out_axes[SL_SLIDING_AXES]);
