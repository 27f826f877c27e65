#include "nodes/image/ops.h"

const sl_op *const sl_image_ops[] = {NULL};
