#include "io/http/oip/tensor.h"

#include <inttypes.h>
#include <string.h>

#include "engine/utf8.h"
#include "io/http/fields.h"
#include "io/net/from_json.h"
#include "io/rpc/object.h"
#include "io/rpc/value.h"

static const char *const type_names[SL_DTYPE_END] = {
    [SL_F32] = "FP32", [SL_F16] = "FP16",  [SL_BF16] = "BF16",    [SL_F64] = "FP64",
    [SL_I8] = "INT8",  [SL_I16] = "INT16", [SL_I32] = "INT32",    [SL_I64] = "INT64",
    [SL_U8] = "UINT8", [SL_BOOL] = "BOOL", [SL_STRING] = "BYTES", [SL_BYTES] = "BYTES",
};

const char *sl_oip_type_name(sl_dtype dtype) { return type_names[dtype]; }

void sl_oip_write_shape(sl_page *page, const sl_symbols *symbols, const sl_tensor *tensor) {
    sl_page_word(page, tensor->rank == SL_UNKNOWN_RANK ? "[-1" : "[");
    for (int axis = 0; axis < tensor->rank; axis++) {
        int64_t size = sl_dim_known(symbols, tensor->shape[axis]) ? tensor->shape[axis] : -1;
        if (axis > 0) sl_page_word(page, ",");
        sl_page_number(page, SL_I64, &size, 0);
    }
    sl_page_word(page, "]");
}

sl_code sl_oip_check_parameters(sl_http_call *call, const json_t *parameters) {
    if (sl_field_get(parameters, "shared_memory_region"))
        return sl_call_fail(call, SL_UNSUPPORTED,
                            "shared memory is not supported; send the data in the request");
    if (json_integer_value(sl_field_get(parameters, "classification")) != 0)
        return sl_call_fail(call, SL_UNSUPPORTED,
                            "'classification' is not supported; add a top_k node to the pipeline");
    return SL_OK;
}

static sl_code read_type(sl_http_call *call, const json_t *entry, const sl_terminal *input,
                         sl_dtype *out_dtype) {
    const json_t *name = sl_field_get(entry, "datatype");
    *out_dtype = input->value->tensor.dtype;
    if (input->pcm && sl_string_is(sl_string_of(name), type_names[SL_I16])) *out_dtype = SL_I16;
    if (sl_string_is(sl_string_of(name), type_names[*out_dtype])) return SL_OK;
    return sl_field_refuse(call, "datatype", type_names[*out_dtype], name);
}

static sl_code read_json_data(sl_http_call *call, const json_t *data, msgpack_zone *zone,
                              sl_tensor *tensor) {
    const sl_tensor stated = *tensor, any_shape = {.dtype = stated.dtype, .rank = SL_UNKNOWN_RANK};
    if (!data || json_is_object(data))
        return sl_field_refuse(call, "data", "a list, or binary data", data);
    msgpack_object lists;
    SL_TRY(sl_object_from_json(data, zone, &lists, &call->failure));
    if (sl_decode_value(&lists, &any_shape, NULL, call->limits, tensor, &call->failure) != SL_OK)
        return sl_context(&call->failure, "'data'");
    int64_t count = sl_tensor_count(&stated);
    if (sl_tensor_count(tensor) != count ||
        (count > 0 && tensor->rank > 1 && !sl_tensor_same_shape(tensor, &stated)))
        return sl_call_fail(call, SL_INVALID_INPUT,
                            "'data' has the shape %s; expected %s, or a flat list of %" PRId64,
                            sl_shape_text(NULL, tensor).text, sl_shape_text(NULL, &stated).text,
                            count);
    sl_tensor shaped = stated;
    sl_tensor_attach(&shaped, tensor->data);
    shaped.buffer = tensor->buffer;
    *tensor = shaped;
    return SL_OK;
}

/* Each text is a length of four bytes and then its bytes. */
static sl_code split_texts(sl_http_call *call, sl_string bytes, int64_t count, msgpack_zone *zone,
                           msgpack_object *out_list) {
    if (count > call->limits->max_values)
        return sl_call_fail(call, SL_TOO_LARGE, "it has more than %" PRId64 " elements",
                            call->limits->max_values);
    size_t room = SL_MIN((size_t)count, bytes.size / 4), at = 0, found = 0;
    msgpack_object *items = msgpack_zone_malloc(zone, (room + 1) * sizeof *items);
    if (!items) return sl_no_memory(&call->failure);
    for (uint32_t size; found < room && bytes.size - at >= sizeof size; at += sizeof size + size) {
        memcpy(&size, bytes.data + at, sizeof size);
        if (size > bytes.size - at - sizeof size) break;
        items[found++] =
            (msgpack_object){MSGPACK_OBJECT_STR, .via.str = {size, bytes.data + at + sizeof size}};
    }
    *out_list = (msgpack_object){MSGPACK_OBJECT_ARRAY, .via.array = {(uint32_t)found, items}};
    if ((int64_t)found == count && at == bytes.size) return SL_OK;
    return sl_call_fail(call, SL_INVALID_INPUT,
                        "its %zu bytes are not %" PRId64 " elements, each after a 4-byte length",
                        bytes.size, count);
}

static sl_code read_binary_data(sl_http_call *call, int64_t size, msgpack_zone *zone,
                                sl_tensor *tensor) {
    if (size > (int64_t)SL_MIN(call->binary.size, UINT32_MAX))
        return sl_call_fail(call, SL_INVALID_INPUT,
                            "'binary_data_size' is %" PRId64
                            ", but %zu bytes are left after the JSON, whose length "
                            "Inference-Header-Content-Length gives",
                            size, call->binary.size);
    sl_string bytes = {call->binary.data, (size_t)size};
    call->binary = (sl_string){bytes.data + size, call->binary.size - bytes.size};
    msgpack_object data = {MSGPACK_OBJECT_BIN, .via.bin = {(uint32_t)size, bytes.data}};
    if (sl_dtype_in(tensor->dtype, SL_TEXTS))
        SL_TRY(split_texts(call, bytes, sl_tensor_count(tensor), zone, &data));
    else if (size != sl_tensor_bytes(tensor))
        return sl_call_fail(call, SL_INVALID_INPUT,
                            "'binary_data_size' is %" PRId64 ", but %s %s takes %" PRId64 " bytes",
                            size, type_names[tensor->dtype], sl_shape_text(NULL, tensor).text,
                            sl_tensor_bytes(tensor));
    return sl_decode_data(&data, tensor, &call->failure);
}

static sl_code read_in_zone(sl_http_call *call, const json_t *entry, sl_dtype dtype,
                            msgpack_zone *zone, sl_tensor *out_tensor) {
    const json_t *shape = sl_field_get(entry, "shape"), *data = sl_field_get(entry, "data"),
                 *parameters;
    if (!shape) return sl_field_refuse(call, "shape", "a list of sizes", NULL);
    msgpack_object sizes;
    SL_TRY(sl_object_from_json(shape, zone, &sizes, &call->failure));
    if (sl_decode_shape(&sizes, dtype, call->limits, out_tensor, &call->failure) != SL_OK)
        return sl_context(&call->failure, "'shape'");
    int64_t size = -1;
    SL_TRY(sl_field_object(call, entry, "parameters", &parameters));
    SL_TRY(sl_oip_check_parameters(call, parameters));
    SL_TRY(sl_field_integer(call, parameters, "binary_data_size", 0, &size));
    if (size < 0) return read_json_data(call, data, zone, out_tensor);
    if (data)
        return sl_call_fail(call, SL_INVALID_INPUT, "it has both 'data' and 'binary_data_size'");
    return read_binary_data(call, size, zone, out_tensor);
}

sl_code sl_oip_read_tensor(sl_http_call *call, const json_t *entry, const sl_terminal *input,
                           sl_tensor *out_tensor) {
    enum { ZONE_BYTES = 960 };
    sl_dtype dtype;
    msgpack_zone zone;
    SL_TRY(read_type(call, entry, input, &dtype));
    if (!msgpack_zone_init(&zone, ZONE_BYTES)) return sl_no_memory(&call->failure);
    sl_code code = read_in_zone(call, entry, dtype, &zone, out_tensor);
    msgpack_zone_destroy(&zone);
    return code;
}

sl_code sl_oip_write_json_data(sl_http_call *call, const sl_tensor *tensor) {
    sl_dim count = sl_tensor_count(tensor);
    sl_tensor flat =
        sl_tensor_shaped(tensor->dtype == SL_BYTES ? SL_STRING : tensor->dtype, 1, &count);
    sl_tensor_attach(&flat, tensor->data);
    const sl_string *texts = tensor->data;
    for (int64_t i = 0; tensor->dtype == SL_BYTES && i < count; i++)
        if (!sl_utf8_valid(texts[i].data, texts[i].size))
            return sl_call_fail(
                call, SL_INVALID_INPUT,
                "it is not UTF-8, which JSON cannot hold; ask for it as binary data");
    sl_page_json_tensor(&call->reply, &flat, 0, 0);
    return SL_OK;
}

int64_t sl_oip_binary_size(const sl_tensor *tensor) {
    if (!sl_dtype_in(tensor->dtype, SL_TEXTS)) return sl_tensor_bytes(tensor);
    return sl_tensor_footprint(tensor) - sl_tensor_bytes(tensor) + 4 * sl_tensor_count(tensor);
}

void sl_oip_write_binary(sl_page *page, const sl_tensor *tensor) {
    if (!sl_dtype_in(tensor->dtype, SL_TEXTS)) {
        sl_page_add(page, tensor->data, (size_t)sl_tensor_bytes(tensor));
        return;
    }
    const sl_string *texts = tensor->data;
    for (int64_t i = 0, count = sl_tensor_count(tensor); i < count; i++) {
        uint32_t size = (uint32_t)texts[i].size;
        sl_page_add(page, (const char *)&size, sizeof size);
        sl_page_add(page, texts[i].data, size);
    }
}
