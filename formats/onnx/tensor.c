/* A TensorProto's elements, from any of the places where they may be. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "engine/utf8.h"
#include "formats/onnx/file.h"
#include "formats/onnx/outline.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "weights are read as they are stored");

/* By TensorProto.DataType, whose newer values the installed schema may lack. */
static const struct {
    const char *name;
    sl_dtype dtype;
} data_types[] = {
    {"undefined"},
    {"float32", SL_F32},
    {"uint8", SL_U8},
    {"int8", SL_I8},
    {"uint16"},
    {"int16", SL_I16},
    {"int32", SL_I32},
    {"int64", SL_I64},
    {"string", SL_STRING},
    {"bool", SL_BOOL},
    {"float16", SL_F16},
    {"float64", SL_F64},
    {"uint32"},
    {"uint64"},
    {"complex64"},
    {"complex128"},
    {"bfloat16", SL_BF16},
    {"float8e4m3fn"},
    {"float8e4m3fnuz"},
    {"float8e5m2"},
    {"float8e5m2fnuz"},
    {"uint4"},
    {"int4"},
    {"float4e2m1"},
    {"float8e8m0"},
    {"uint2"},
    {"int2"},
    {"float6e2m3"},
    {"float6e3m2"},
};

sl_code sl_onnx_dtype(int64_t data_type, sl_dtype *out_dtype, sl_status *st) {
    if (data_type < 0 || data_type >= (int64_t)SL_COUNT_OF(data_types))
        return sl_fail(st, SL_UNSUPPORTED, "element type %" PRId64 " is unknown", data_type);
    *out_dtype = data_types[data_type].dtype;
    if (*out_dtype != SL_NONE) return SL_OK;
    return sl_fail(st, SL_UNSUPPORTED, "element type %s is not supported",
                   data_types[data_type].name);
}

sl_code sl_onnx_tensor_type(const Onnx__TensorProto *proto, sl_tensor *out_type, sl_status *st) {
    sl_dtype dtype;
    SL_TRY(sl_onnx_dtype(proto->data_type, &dtype, st));
    if (proto->n_dims > SL_MAX_RANK)
        return sl_fail(st, SL_TOO_LARGE, "has %zu axes: the limit is %d", proto->n_dims,
                       SL_MAX_RANK);
    sl_dim shape[SL_MAX_RANK];
    for (size_t i = 0; i < proto->n_dims; i++) {
        shape[i] = proto->dims[i];
        if (shape[i] < 0 || shape[i] > SL_ONNX_MAX_DIM)
            return sl_fail(st, SL_INVALID_INPUT, "axis %zu has the size %" PRId64, i, shape[i]);
    }
    *out_type = sl_tensor_shaped(dtype, (int)proto->n_dims, shape);
    return SL_OK;
}

static sl_code check_size(const sl_tensor *tensor, uint64_t have, int64_t want, const char *unit,
                          sl_status *st) {
    if (have == (uint64_t)want) return SL_OK;
    return sl_fail(st, SL_INVALID_INPUT, "holds %" PRIu64 " %s, but %s %s needs %" PRId64, have,
                   unit, sl_dtype_name(tensor->dtype), sl_shape_text(NULL, tensor).text, want);
}

static sl_code wrong_field(const sl_tensor *tensor, sl_status *st) {
    return sl_fail(st, SL_INVALID_INPUT, "its elements are in a field that cannot hold %s",
                   sl_dtype_name(tensor->dtype));
}

static sl_code read_extent(const sl_onnx_source *source, sl_onnx_extent extent, sl_tensor *tensor,
                           sl_status *st) {
    if (tensor->dtype == SL_STRING ||
        (extent.field == SL_ONNX_FLOAT_DATA && tensor->dtype != SL_F32) ||
        (extent.field == SL_ONNX_DOUBLE_DATA && tensor->dtype != SL_F64))
        return wrong_field(tensor, st);
    SL_TRY(check_size(tensor, extent.bytes, sl_tensor_bytes(tensor), "bytes", st));
    if (extent.offset > source->bytes || extent.bytes > source->bytes - extent.offset)
        return sl_fail(st, SL_INVALID_INPUT,
                       "truncated: it has %" PRIu64 " bytes, but %" PRIu64
                       " are wanted from offset %" PRIu64,
                       source->bytes, extent.bytes, extent.offset);
    SL_TRY(sl_tensor_allocate(tensor, st));
    SL_TRY(sl_onnx_source_read(source, extent.offset, extent.bytes, tensor->data, st));
    uint8_t *flags = tensor->dtype == SL_BOOL ? tensor->data : NULL;
    for (uint64_t i = 0; flags && i < extent.bytes; i++) flags[i] = flags[i] != 0;
    return SL_OK;
}

static const char *external_entry(const Onnx__TensorProto *proto, const char *key) {
    for (size_t i = 0; i < proto->n_external_data; i++)
        if (strcmp(sl_onnx_text(proto->external_data[i]->key), key) == 0)
            return sl_onnx_text(proto->external_data[i]->value);
    return NULL;
}

/* Leaves *number alone if there is no such entry. */
static sl_code external_number(const Onnx__TensorProto *proto, const char *key, uint64_t *number,
                               sl_status *st) {
    const char *text = external_entry(proto, key);
    if (!text) return SL_OK;
    errno = 0;
    *number = strtoull(text, NULL, 10);
    if (*text && !text[strspn(text, "0123456789")] && errno == 0) return SL_OK;
    return sl_fail(st, SL_INVALID_INPUT, "%s is '%s'; expected a number of bytes", key, text);
}

static sl_code read_located(sl_onnx_file *file, const Onnx__TensorProto *proto,
                            const char *location, sl_tensor *tensor, sl_status *st) {
    if (!file->external.open || strcmp(file->external_location, location) != 0) {
        sl_onnx_source_close(&file->external);
        SL_TRY(sl_onnx_source_open_beside(&file->external, file->path, location, st));
        file->external_location = location;
    }
    sl_onnx_extent extent = {SL_ONNX_RAW_DATA, 0, (uint64_t)sl_tensor_bytes(tensor)};
    SL_TRY(external_number(proto, "offset", &extent.offset, st));
    SL_TRY(external_number(proto, "length", &extent.bytes, st));
    return read_extent(&file->external, extent, tensor, st);
}

static sl_code read_external(sl_onnx_file *file, const Onnx__TensorProto *proto, sl_tensor *tensor,
                             sl_status *st) {
    const char *location = external_entry(proto, "location");
    if (!location || !*location)
        return sl_fail(st, SL_INVALID_INPUT, "is external, but names no location");
    if (read_located(file, proto, location, tensor, st) == SL_OK) return SL_OK;
    return sl_context(st, "weights file '%s'", location);
}

static sl_code read_strings(const Onnx__TensorProto *proto, sl_tensor *tensor, sl_status *st) {
    size_t text_bytes = 0;
    for (size_t i = 0; i < proto->n_string_data; i++) {
        if (!sl_utf8_valid(proto->string_data[i].data, proto->string_data[i].len))
            return sl_fail(st, SL_INVALID_INPUT, "string %zu is not UTF-8", i);
        text_bytes += proto->string_data[i].len;
    }
    char *text;
    SL_TRY(sl_tensor_allocate_texts(tensor, text_bytes, &text, st));
    for (size_t i = 0; i < proto->n_string_data; i++) {
        ProtobufCBinaryData item = proto->string_data[i];
        ((sl_string *)tensor->data)[i] = (sl_string){text, item.len};
        if (item.len) text = mempcpy(text, item.data, item.len);
    }
    return SL_OK;
}

/* int32_data holds every type that is narrower, and 16-bit floats as their bits. */
static void narrow(const Onnx__TensorProto *proto, sl_tensor *tensor) {
    sl_dtype as = sl_dtype_in(tensor->dtype, SL_FLOATS) ? SL_I16 : tensor->dtype;
    for (size_t i = 0; i < proto->n_int32_data; i++) {
        int32_t value = proto->int32_data[i];
        sl_store_integer(as, tensor->data, (int64_t)i, as == SL_BOOL ? value != 0 : value);
    }
}

static size_t count_listed(const Onnx__TensorProto *proto) {
    return proto->n_float_data + proto->n_double_data + proto->n_int32_data + proto->n_int64_data +
           proto->n_uint64_data + proto->n_string_data;
}

static sl_code read_listed(const Onnx__TensorProto *proto, sl_tensor *tensor, sl_status *st) {
    const void *exact = NULL; /* a list whose items are the elements as they are */
    size_t count = proto->n_int32_data;
    switch (tensor->dtype) {
    case SL_F32: exact = proto->float_data, count = proto->n_float_data; break;
    case SL_F64: exact = proto->double_data, count = proto->n_double_data; break;
    case SL_I64: exact = proto->int64_data, count = proto->n_int64_data; break;
    case SL_STRING: count = proto->n_string_data; break;
    default: break;
    }
    if (count != count_listed(proto)) return wrong_field(tensor, st);
    SL_TRY(check_size(tensor, count, sl_tensor_count(tensor), "elements", st));
    if (tensor->dtype == SL_STRING) return read_strings(proto, tensor, st);
    SL_TRY(sl_tensor_allocate(tensor, st));
    if (exact)
        memcpy(tensor->data, exact, (size_t)sl_tensor_bytes(tensor));
    else
        narrow(proto, tensor);
    return SL_OK;
}

static sl_code read_elements(sl_onnx_file *file, const Onnx__TensorProto *proto, sl_tensor *tensor,
                             sl_status *st) {
    if (proto->segment) return sl_fail(st, SL_UNSUPPORTED, "segments are not supported");
    if (proto->data_location == ONNX__TENSOR_PROTO__DATA_LOCATION__EXTERNAL)
        return read_external(file, proto, tensor, st);
    if (!proto->has_raw_data) return read_listed(proto, tensor, st);
    if (count_listed(proto)) return sl_fail(st, SL_INVALID_INPUT, "has elements in two fields");
    sl_onnx_extent extent;
    memcpy(&extent, proto->raw_data.data, sizeof extent);
    return read_extent(&file->source, extent, tensor, st);
}

sl_code sl_onnx_tensor_read(sl_onnx_file *file, const Onnx__TensorProto *proto,
                            sl_tensor *out_tensor, sl_status *st) {
    *out_tensor = (sl_tensor){0};
    SL_TRY(sl_onnx_tensor_type(proto, out_tensor, st));
    sl_code code = read_elements(file, proto, out_tensor, st);
    if (code != SL_OK) sl_tensor_release(out_tensor);
    return code;
}
