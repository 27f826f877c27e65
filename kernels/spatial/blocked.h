/* Convolution over two axes, on oneDNN's blocked layouts: [images, channels / block, height, width,
 * block]. Lanes past the last channel repeat that channel. Any operator that works channel by
 * channel then keeps that true, and meets no number that the real channels do not hold. */
#pragma once

#include "kernels/spatial/conv.h"

/* Filters with their scale and bias, laid out for the loops. Any threads may share them. */
typedef struct sl_blocked_weights sl_blocked_weights;

/* Whether x stays [images, channels, height, width], as a picture's few channels do. */
static inline bool sl_blocked_reads_planes(sl_conv_shape s) {
    return s.groups == 1 && s.channels <= 3;
}

/* Whether the groups can be merged to fill whole blocks, as the functions below require. */
bool sl_blocked_fits(sl_conv_shape shape, int block);
/* Whether oneDNN has a fast kernel on this CPU. Reads the shape and the axes. */
bool sl_blocked_is_fast(const sl_conv *conv, int block);

/* Reads the shape, and copies the loose weights, the scale and the bias. With `winograd`, as in
 * sl_conv_method, the products are matrix products in place of oneDNN's convolution. */
sl_code sl_blocked_weights_create(const sl_conv *conv, int block, int winograd,
                                  sl_blocked_weights **out_weights, sl_status *st);
void sl_blocked_weights_destroy(sl_blocked_weights *weights);
void sl_blocked_weights_each(const sl_blocked_weights *weights, sl_buffer_visitor *visit,
                             void *context);

/* x, y and the residual are dense and blocked, so `channels_last` and x's strides play no part, and
 * neither does what the weights hold. Each axis has its exact padding. */
size_t sl_blocked_scratch_bytes(const sl_blocked_weights *weights, const sl_conv *conv);
/* Allocates, and can fail, only where the cache lacks an entry for this size of image. */
sl_code sl_blocked_run(const sl_blocked_weights *weights, const sl_conv *conv, sl_status *st);
