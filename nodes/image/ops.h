/* From the bytes of a picture to what a model takes. */
#pragma once

#include "engine/op.h"

extern const sl_op *const sl_image_ops[]; /* ends with NULL */

extern const sl_op sl_op_decode_image;
extern const sl_op sl_op_normalize_image;
extern const sl_op sl_op_resize_image;
