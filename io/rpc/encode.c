#include "io/rpc/encode.h"

#include <string.h>

#include "engine/utf8.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "tensors travel as they lie in memory");

void sl_pack_text(msgpack_packer *packer, const char *text) {
    size_t left = strlen(text);
    msgpack_pack_str(packer, left);
    for (;;) {
        size_t valid = sl_utf8_valid_prefix(text, left);
        msgpack_pack_str_body(packer, text, valid);
        if (valid == left) return;
        msgpack_pack_str_body(packer, "?", 1);
        text += valid + 1;
        left -= valid + 1;
    }
}

sl_code sl_check_packable(const sl_tensor *tensor, sl_status *st) {
    int64_t bytes = sl_tensor_footprint(tensor);
    if (bytes <= UINT32_MAX) return SL_OK;
    return sl_fail(st, SL_TOO_LARGE, "it has %s, and a tensor in a message must stay under 4 GiB",
                   sl_size_text(bytes).text);
}

static void pack_texts(msgpack_packer *packer, const sl_tensor *tensor) {
    const sl_string *texts = tensor->data;
    size_t count = (size_t)sl_tensor_count(tensor);
    msgpack_pack_array(packer, count);
    for (size_t i = 0; i < count; i++) {
        if (tensor->dtype == SL_STRING)
            msgpack_pack_str_with_body(packer, texts[i].data, texts[i].size);
        else
            msgpack_pack_bin_with_body(packer, texts[i].data, texts[i].size);
    }
}

void sl_pack_tensor(msgpack_packer *packer, const sl_tensor *tensor) {
    msgpack_pack_map(packer, 3);
    sl_pack_text(packer, "dtype");
    sl_pack_text(packer, sl_dtype_name(tensor->dtype));
    sl_pack_text(packer, "shape");
    msgpack_pack_array(packer, (size_t)tensor->rank);
    for (int axis = 0; axis < tensor->rank; axis++) msgpack_pack_int64(packer, tensor->shape[axis]);
    sl_pack_text(packer, "data");
    if (sl_dtype_in(tensor->dtype, SL_TEXTS))
        pack_texts(packer, tensor);
    else
        msgpack_pack_bin_with_body(packer, tensor->data, (size_t)sl_tensor_bytes(tensor));
}

void sl_pack_inputs(msgpack_packer *packer, const char *const names[], const sl_tensor inputs[],
                    size_t count) {
    size_t present = 0;
    for (size_t i = 0; i < count; i++) present += inputs[i].dtype != SL_NONE;
    msgpack_pack_map(packer, present);
    for (size_t i = 0; i < count; i++) {
        if (inputs[i].dtype == SL_NONE) continue;
        sl_pack_text(packer, names[i]);
        sl_pack_tensor(packer, &inputs[i]);
    }
}

static int gather(void *context, const char *data, size_t size) {
    sl_packing *packing = context;
    if (!sl_bytes_append(&packing->bytes, data, size)) packing->failed = true;
    return 0;
}

msgpack_packer *sl_packing_begin(sl_packing *packing) {
    *packing = (sl_packing){.packer = {packing, gather}};
    return &packing->packer;
}

sl_buffer *sl_packing_end(sl_packing *packing) {
    sl_buffer *buffer = packing->failed ? NULL : sl_buffer_create(packing->bytes.count);
    if (buffer && packing->bytes.items) memcpy(buffer->data, packing->bytes.items, buffer->bytes);
    sl_bytes_clear(&packing->bytes);
    return buffer;
}

void sl_pack_error(msgpack_packer *packer, const sl_status *failure) {
    msgpack_pack_map(packer, 2);
    sl_pack_text(packer, "code");
    sl_pack_text(packer, sl_code_name(failure->code));
    sl_pack_text(packer, "message");
    sl_pack_text(packer, failure->text);
}

sl_buffer *sl_encode_error(const sl_status *failure) {
    sl_packing packing;
    sl_pack_error(sl_packing_begin(&packing), failure);
    return sl_packing_end(&packing);
}

/* Outputs can be large, so they are measured first and then copied once. */
typedef struct {
    char *data; /* NULL while measuring */
    size_t size;
} cursor;

static int advance(void *context, const char *data, size_t size) {
    cursor *to = context;
    if (to->data && size > 0) memcpy(to->data + to->size, data, size);
    to->size += size;
    return 0;
}

static void pack_outputs(msgpack_packer *packer, const sl_request *request) {
    const sl_graph *graph = request->plan->graph;
    size_t shown = sl_terminals_shown(graph->outputs.items, graph->outputs.count), wanted = 0;
    for (size_t i = 0; i < shown; i++) wanted += request->wanted[i];
    msgpack_pack_map(packer, wanted);
    for (size_t i = 0; i < shown; i++) {
        if (!request->wanted[i]) continue;
        sl_pack_text(packer, graph->outputs.items[i].name);
        sl_pack_tensor(packer, &request->outputs[i]);
    }
}

sl_code sl_pack_outputs(const sl_request *request, sl_buffer **out_packed, sl_status *st) {
    const sl_graph *graph = request->plan->graph;
    for (size_t i = 0; i < graph->outputs.count; i++)
        if (request->wanted[i] && sl_check_packable(&request->outputs[i], st) != SL_OK)
            return sl_context(st, "output '%s'", graph->outputs.items[i].name);
    cursor to = {0};
    msgpack_packer packer = {&to, advance};
    pack_outputs(&packer, request);
    *out_packed = sl_buffer_create(to.size);
    if (!*out_packed) return sl_no_memory(st);
    to = (cursor){(*out_packed)->data};
    pack_outputs(&packer, request);
    return SL_OK;
}

sl_code sl_encode_outputs(sl_request *request, sl_status *st) {
    return sl_pack_outputs(request, &request->encoded, st);
}
