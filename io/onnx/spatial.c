/* The adaptors of operators over spatial axes. */
#include "io/onnx/step.h"

const sl_onnx_adaptor sl_onnx_spatial[] = {{0}};
