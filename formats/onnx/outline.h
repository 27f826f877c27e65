/* The pass over a model's wire bytes that comes before protobuf-c, which has no limits of its own
 * and copies whatever it reads. It checks the encoding, the nesting and the memory that unpacking
 * will take, and writes the model's outline: the same message without its weights and remarks. */
#pragma once

#include "engine/array.h"
#include "formats/onnx/source.h"

enum {
    SL_ONNX_MAX_NESTING = 64,              /* of messages; a subgraph adds three */
    SL_ONNX_MAX_NAME_BYTES = 4096,         /* of any name or path */
    SL_ONNX_MAX_OUTLINE_BYTES = 256 << 20, /* once unpacked */
};

/* The fields of a TensorProto whose elements lie in the file as they do in memory. */
enum { SL_ONNX_FLOAT_DATA = 4, SL_ONNX_RAW_DATA = 9, SL_ONNX_DOUBLE_DATA = 10 };

/* In an outline, a tensor's raw_data holds one of these, which stands for any of those fields. */
typedef struct {
    uint64_t field, offset, bytes;
} sl_onnx_extent;

/* Two things are newer than some installed schemas, so an outline carries them in a way that all
 * can read: a node's or function's `overload` is its doc_string, and a function's default
 * attributes are its unknown fields, each an AttributeProto behind a length of this many bytes. */
enum { SL_ONNX_LENGTH_BYTES = 5 };

typedef SL_ARRAY(uint8_t) sl_onnx_outline;

/* Appends to a zeroed outline, whose items the caller frees, also after a failure. Every string
 * field in it is UTF-8 without NULs. */
sl_code sl_onnx_outline_read(const sl_onnx_source *source, sl_onnx_outline *outline, sl_status *st);
