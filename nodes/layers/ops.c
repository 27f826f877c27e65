#include "nodes/layers/ops.h"

const sl_op *const sl_layers_ops[] = {NULL};
