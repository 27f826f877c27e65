/* Convolution in float32, over up to three spatial axes. Strides count elements. */
#pragma once

#include "kernels/nn/gemm.h"
#include "kernels/spatial/window.h"

/* Of filters that are stored as [groups * filters, channels, taps]. */
typedef struct {
    int64_t groups, filters, channels, taps;
} sl_conv_shape;

/* Constant filters, laid out for the loops. Read-only, so any threads may share them. */
typedef struct sl_conv_weights sl_conv_weights;

/* Copies `from`, which is not empty. */
sl_code sl_conv_weights_create(sl_conv_shape shape, const float *from,
                               sl_conv_weights **out_weights, sl_status *st);
void sl_conv_weights_destroy(sl_conv_weights *weights);
void sl_conv_weights_each(const sl_conv_weights *weights, sl_buffer_visitor *visit, void *context);

/* [images, groups * channels, ...] with any strides. */
typedef struct {
    const float *data;
    int64_t image_stride, channel_stride, strides[SL_SLIDING_AXES];
} sl_conv_images;

/* y = activation(x convolved with the filters + bias), where x is zero outside its bounds. */
typedef struct {
    sl_conv_shape shape;
    int64_t images;
    sl_sliding_axis axes[SL_SLIDING_AXES]; /* those not needed come first, with sizes of 1 */
    sl_conv_images x;
    const sl_conv_weights *weights; /* or NULL, and then: */
    const float *loose_weights;     /* dense */
    const float *bias;              /* one per filter, or NULL */
    sl_activation activation;
    float *y; /* dense [images, groups * filters, ...], and not empty */
    int threads;
    void **cache;  /* as in sl_gemm_rows */
    void *scratch; /* sl_conv_scratch_bytes of it, aligned to SL_ALIGNMENT */
} sl_conv;

/* Reads no data. */
size_t sl_conv_scratch_bytes(const sl_conv *conv);
/* Fails only as sl_gemm_apply does. */
sl_code sl_conv_run(const sl_conv *conv, sl_status *st);
