/* An ONNX file: its structure in memory, and its weights on demand. One thread uses it at a time.
 * No error here names the file. */
#pragma once

#include "engine/region.h"
#include "engine/tensor.h"
#include "formats/onnx/onnx.pb-c.h"
#include "formats/onnx/source.h"

/* Far above any tensor that fits in memory. */
#define SL_ONNX_MAX_DIM (INT64_C(1) << 40)

typedef struct {
    const Onnx__ModelProto *model; /* an outline (see outline.h) that has a graph */
    const char *path;
    sl_region region; /* holds both */
    sl_onnx_source source;
    sl_onnx_source external; /* the file of weights that was read last */
    const char *external_location;
} sl_onnx_file;

/* Fills a zeroed file, which the caller closes, also after a failure. */
sl_code sl_onnx_file_open(sl_onnx_file *file, const char *path, sl_status *st);
void sl_onnx_file_close(sl_onnx_file *file);

/* A function's default attributes: function->base.n_unknown_fields of them, in file->region. */
sl_code sl_onnx_function_defaults(sl_onnx_file *file, const Onnx__FunctionProto *function,
                                  Onnx__AttributeProto ***out_defaults, sl_status *st);

/* protobuf-c leaves a missing string NULL, which ONNX does not tell from an empty one. */
static inline const char *sl_onnx_text(const char *text) { return text ? text : ""; }

/* Our type for a TensorProto.DataType; the error names one that we lack. */
sl_code sl_onnx_dtype(int64_t data_type, sl_dtype *out_dtype, sl_status *st);
/* A tensor's type and shape, without data. */
sl_code sl_onnx_tensor_type(const Onnx__TensorProto *proto, sl_tensor *out_type, sl_status *st);
/* Reads a tensor straight into a buffer of its own, once its stored size has been checked against
 * its shape. The caller releases it. On failure it is absent. */
sl_code sl_onnx_tensor_read(sl_onnx_file *file, const Onnx__TensorProto *proto,
                            sl_tensor *out_tensor, sl_status *st);
