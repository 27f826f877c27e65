#include "nodes/spatial/ops.h"

const sl_op *const sl_spatial_ops[] = {&sl_op_conv, NULL};
