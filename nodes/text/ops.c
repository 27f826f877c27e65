#include "nodes/text/ops.h"

const sl_op *const sl_text_ops[] = {
    &sl_op_pad_ragged,
    &sl_op_tokenize,
    NULL,
};
