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

typedef struct {
    const sl_gemm_backend *backend;
    /* 0, or 2 or 4 for Winograd's method with tiles of that side. It takes a float32 backend, one
     * group of several filters, windows of 3 by 3 without strides or dilations, and a result with
     * its channels last. */
    int winograd;
} sl_conv_method;

/* Copies `from`, which is not empty. */
sl_code sl_conv_weights_create(sl_conv_shape shape, const float *from, sl_conv_method method,
                               sl_conv_weights **out_weights, sl_status *st);
void sl_conv_weights_destroy(sl_conv_weights *weights);
void sl_conv_weights_each(const sl_conv_weights *weights, sl_buffer_visitor *visit, void *context);

/* [images, groups * channels, ...] with any strides. */
typedef struct {
    const float *data;
    int64_t image_stride, channel_stride, strides[SL_SLIDING_AXES];
} sl_conv_images;

/* Changes `count` results in place, from any thread. Where channels come last, they start at y's
 * element `first`. */
typedef void sl_conv_tail(const void *context, float *results, int64_t first, int64_t count);

/* y = tail(hold(activation(x convolved with the filters * scale + bias) + residual, bounds)), where
 * x is zero outside its edges. */
typedef struct {
    sl_conv_shape shape;
    int64_t images;
    sl_sliding_axis axes[SL_SLIDING_AXES];
    sl_conv_images x;
    const sl_conv_weights *weights; /* or NULL, and then: */
    const float *loose_weights;     /* dense */
    const float *scale, *bias;      /* one per filter, or NULL */
    sl_activation activation;
    const float *residual; /* like y, where channels come last; or NULL */
    const float *bounds;   /* as in sl_epilogue */
    sl_conv_tail *tail;    /* or NULL */
    const void *tail_context;
    float *y;           /* dense [images, groups * filters, ...], and not empty */
    bool channels_last; /* y is [images, ..., groups * filters] instead */
    int threads;
    void **cache;  /* as in sl_gemm_rows */
    void *scratch; /* sl_conv_scratch_bytes of it, aligned to SL_ALIGNMENT */
} sl_conv;

/* Reads no data. */
size_t sl_conv_scratch_bytes(const sl_conv *conv);
/* Fails only as sl_gemm_apply does. */
sl_code sl_conv_run(const sl_conv *conv, sl_status *st);

/* Whether a small convolution on that backend is as close to ours in float32 as bfloat16 allows.
 * False without memory. */
bool sl_conv_backend_agrees(const sl_gemm_backend *backend);
