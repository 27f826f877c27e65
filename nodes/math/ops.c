#include "nodes/math/ops.h"

const sl_op *const sl_math_ops[] = {NULL};
