#include "nodes/image/ops.h"

const sl_op *const sl_image_ops[] = {
    &sl_op_decode_image,
    &sl_op_normalize_image,
    &sl_op_resize_image,
    NULL,
};
