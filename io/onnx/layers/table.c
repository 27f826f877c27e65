/* The adaptors of whole layers. */
#include "io/onnx/step.h"

const sl_onnx_adaptor sl_onnx_layers[] = {
    {"Attention", sl_onnx_attention, {"qk_matmul_output_mode", "softmax_precision"}},
    {"LayerNormalization", NULL, {"stash_type"}},
    {0},
};
