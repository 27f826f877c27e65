#include "nodes/tensor/ops.h"

const sl_op *const sl_tensor_ops[] = {NULL};
