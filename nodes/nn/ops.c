#include "nodes/nn/ops.h"

const sl_op *const sl_nn_ops[] = {NULL};
