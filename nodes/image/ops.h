/* From the bytes of a picture to what a model takes. */
#pragma once

#include "engine/op.h"

extern const sl_op *const sl_image_ops[]; /* ends with NULL */

/* The choices of normalize_image's `channels`, and of its `layout`. */
enum { SL_RGB, SL_BGR, SL_GREY };
enum { SL_NCHW, SL_NHWC };

extern const sl_op sl_op_decode_image;
extern const sl_op sl_op_normalize_image;
extern const sl_op sl_op_resize_image;
