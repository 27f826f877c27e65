/* What operators that slide a window over [images, channels, ...] share: its attributes, and the
 * sizes that follow from them. */
#pragma once

#include "engine/op.h"
#include "kernels/spatial/window.h"

/* Such an operator's table starts with SL_SLIDING_ATTRIBUTES. */
enum {
    SL_SLIDING_KERNEL_SHAPE,
    SL_SLIDING_STRIDES,
    SL_SLIDING_DILATIONS,
    SL_SLIDING_PADS,
    SL_SLIDING_AUTO_PAD,
    SL_SLIDING_END,
};

enum { SL_PAD_AS_GIVEN, SL_PAD_VALID, SL_PAD_SAME_UPPER, SL_PAD_SAME_LOWER };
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

/* Checks the attributes against x and the window's `taps`, one for each spatial axis, and fills
 * out_axes but for `out`. While planning, those may hold symbolic dimensions. */
sl_code sl_sliding_read(const sl_call *call, const sl_tensor *x, const sl_dim taps[],
                        sl_sliding_axis out_axes[SL_SLIDING_AXES]);
/* The same, and counts the windows. With rounds_up, the last may reach past the padding. */
sl_code sl_sliding_resolve(const sl_call *call, const sl_tensor *x, const sl_dim taps[],
                           bool rounds_up, sl_sliding_axis out_axes[SL_SLIDING_AXES]);
/* The shape [images, channels, ...] that those windows give. */
sl_tensor sl_sliding_result(const sl_tensor *x, sl_dim channels,
                            const sl_sliding_axis axes[SL_SLIDING_AXES]);

/* For a list attribute that is left out, or has `count` numbers from `least` up. */
sl_code sl_sliding_check_list(const sl_call *call, int attribute, int count, int64_t least);
int64_t sl_sliding_entry(const sl_call *call, int attribute, int index, int64_t preset);

/* From a window's first tap to its last. */
static inline sl_dim sl_sliding_reach(sl_symbols *symbols, const sl_sliding_axis *axis) {
    return sl_dim_mul(symbols, sl_dim_sub(symbols, axis->taps, 1), axis->dilation);
}

/* Where an axis of [images, channels, ...] stands in [images, ..., channels]. */
static inline int sl_axis_with_channels_last(int axis, int rank) {
    return axis == 0 ? 0 : axis == 1 ? rank - 1 : axis - 1;
}
/* A view of x in the other of those two orders. */
sl_tensor sl_move_channels(const sl_tensor *x, bool to_last);
