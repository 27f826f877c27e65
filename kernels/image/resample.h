/* Turns a picture upright, resizes it and crops it, computing only the pixels that the crop keeps.
 * The bytes are those that Pillow 13 gives for these steps one after the other. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "kernels/image/passes.h"

typedef enum { SL_BILINEAR, SL_BICUBIC, SL_LANCZOS } sl_filter;

/* One axis of the upright picture. The crop overlaps the resized picture, and is black beyond it.
 */
typedef struct {
    int64_t source, resized;
    int64_t crop_start, crop;
    bool mirrored; /* it is stored from its end */
} sl_resample_axis;

typedef struct {
    sl_resample_axis x, y;
    bool transposed; /* stored rows are upright columns */
    sl_filter filter;
} sl_resampling;

/* A multiple of 64. */
size_t sl_resample_scratch_bytes(const sl_resampling *how);

/* Both pictures are rows of three bytes a pixel, without gaps. SL_PIXELS_SLACK bytes after `from`
 * must be readable. */
void sl_resample(const sl_resampling *how, uint8_t *to, const uint8_t *from, void *scratch);
