#include "nodes/stream/ops.h"

const sl_op *const sl_stream_ops[] = {
    &sl_op_filter,   &sl_op_merge, &sl_op_rate_limit, &sl_op_recall,
    &sl_op_remember, &sl_op_route, &sl_op_window,     NULL,
};
