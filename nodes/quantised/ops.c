#include "nodes/quantised/ops.h"

const sl_op *const sl_quantised_ops[] = {NULL};
