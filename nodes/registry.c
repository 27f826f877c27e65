#include "nodes/registry.h"

#include <string.h>

#include "nodes/image/ops.h"
#include "nodes/layers/ops.h"
#include "nodes/math/ops.h"
#include "nodes/nn/ops.h"
#include "nodes/quantised/ops.h"
#include "nodes/spatial/ops.h"
#include "nodes/stream/ops.h"
#include "nodes/tensor/ops.h"
#include "nodes/text/ops.h"

static const sl_op *const *const families[] = {sl_tensor_ops, sl_math_ops,    sl_nn_ops,
                                               sl_layers_ops, sl_spatial_ops, sl_quantised_ops,
                                               sl_image_ops,  sl_text_ops,    sl_stream_ops};

const sl_op *sl_op_at(size_t index) {
    for (size_t f = 0; f < SL_COUNT_OF(families); f++)
        for (const sl_op *const *op = families[f]; *op; op++)
            if (index-- == 0) return *op;
    return NULL;
}

static const sl_op *find(const char *name, bool onnx) {
    for (size_t f = 0; f < SL_COUNT_OF(families); f++) {
        for (const sl_op *const *op = families[f]; *op; op++) {
            const char *own = onnx ? (*op)->onnx : (*op)->name;
            if (own && !((*op)->flags & SL_OP_INTERNAL) && strcmp(own, name) == 0) return *op;
        }
    }
    return NULL;
}

const sl_op *sl_op_named(const char *name) { return find(name, false); }
const sl_op *sl_op_for_onnx(const char *name) { return find(name, true); }
