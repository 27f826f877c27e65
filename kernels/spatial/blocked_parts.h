/* What packing and running a blocked convolution share. */
#pragma once

#include "kernels/spatial/blocked.h"
#include "kernels/spatial/conv_parts.h"

struct sl_blocked_weights {
    int block;
    sl_conv_shape shape; /* from sl_blocked_shape */
    sl_buffer *bias;
    sl_buffer *packed;      /* as sl_dnnl_conv says; or NULL, and then: */
    sl_conv_weights *tiles; /* for Winograd's method */
};

/* With groups merged and the last block filled. */
sl_conv_shape sl_blocked_shape(sl_conv_shape shape, int block);
