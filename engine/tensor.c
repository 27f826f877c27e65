#include "engine/tensor.h"

#include <string.h>

static const int64_t largest_bytes = INT64_C(1) << 46;

sl_tensor sl_tensor_shaped(sl_dtype dtype, int rank, const sl_dim shape[]) {
    sl_tensor tensor = {.dtype = dtype, .rank = rank};
    for (int i = 0; i < rank; i++) tensor.shape[i] = shape[i];
    return tensor;
}

void sl_tensor_attach(sl_tensor *tensor, void *data) {
    uint64_t stride = 1; /* only an empty tensor's can wrap */
    for (int i = tensor->rank - 1; i >= 0; i--) {
        tensor->strides[i] = (int64_t)stride;
        stride *= (uint64_t)tensor->shape[i];
    }
    tensor->data = data;
    tensor->layout = SL_DENSE;
    tensor->buffer = NULL;
    tensor->offsets = NULL;
}

/* Elements in one item of a ragged tensor. */
static int64_t item_count(const sl_tensor *tensor) {
    return sl_dim_product(NULL, tensor->shape + 2, tensor->rank - 2);
}

int64_t sl_tensor_count(const sl_tensor *tensor) {
    if (tensor->layout != SL_RAGGED || !tensor->offsets)
        return sl_dim_product(NULL, tensor->shape, tensor->rank);
    return sl_dim_mul(NULL, tensor->offsets[tensor->shape[0]] - tensor->offsets[0],
                      item_count(tensor));
}

int64_t sl_tensor_bytes(const sl_tensor *tensor) {
    return sl_dim_mul(NULL, sl_tensor_count(tensor), (int64_t)sl_dtype_size(tensor->dtype));
}

static sl_code allocate(sl_tensor *tensor, int64_t bytes, size_t extra, sl_status *st) {
    if (bytes < 0 || bytes > largest_bytes || extra > (size_t)largest_bytes)
        return sl_fail(st, SL_TOO_LARGE, "a tensor of shape %s is too large",
                       sl_shape_text(NULL, tensor).text);
    sl_buffer *buffer = sl_buffer_create((size_t)bytes + extra);
    if (!buffer) return sl_no_memory(st);
    sl_tensor_attach(tensor, buffer->data);
    tensor->buffer = buffer;
    return SL_OK;
}

sl_code sl_tensor_allocate(sl_tensor *tensor, sl_status *st) {
    tensor->layout = SL_DENSE;
    return allocate(tensor, sl_tensor_bytes(tensor), 0, st);
}

sl_code sl_tensor_allocate_texts(sl_tensor *tensor, size_t text_bytes, char **out_text,
                                 sl_status *st) {
    tensor->layout = SL_DENSE;
    SL_TRY(allocate(tensor, sl_tensor_bytes(tensor), text_bytes, st));
    *out_text = (char *)tensor->data + sl_tensor_bytes(tensor);
    return SL_OK;
}

sl_code sl_tensor_allocate_ragged(sl_tensor *tensor, int64_t items, int64_t **out_offsets,
                                  sl_status *st) {
    sl_dim factors[] = {items, item_count(tensor), (int64_t)sl_dtype_size(tensor->dtype)};
    int64_t bytes = sl_dim_add(NULL, sl_dim_product(NULL, factors, 3), 7) / 8 * 8;
    SL_TRY(allocate(tensor, bytes, ((size_t)tensor->shape[0] + 1) * sizeof(int64_t), st));
    tensor->layout = SL_RAGGED;
    tensor->offsets = *out_offsets = (int64_t *)tensor->data + bytes / 8;
    return SL_OK;
}

sl_tensor sl_tensor_share(const sl_tensor *tensor) {
    sl_buffer_retain(tensor->buffer);
    return *tensor;
}

void sl_tensor_release(sl_tensor *tensor) {
    sl_buffer_release(tensor->buffer);
    *tensor = (sl_tensor){0};
}

/* Where element `index`, counted in row-major order, lies. */
static int64_t element_offset(const sl_tensor *tensor, int64_t index) {
    if (tensor->layout != SL_STRIDED) return index;
    int64_t offset = 0;
    for (int i = tensor->rank - 1; i >= 0; index /= tensor->shape[i--])
        offset += index % tensor->shape[i] * tensor->strides[i];
    return offset;
}

int64_t sl_tensor_footprint(const sl_tensor *tensor) {
    int64_t bytes = sl_tensor_bytes(tensor);
    if (!sl_dtype_in(tensor->dtype, SL_TEXTS) || !tensor->data) return bytes;
    const sl_string *texts = tensor->data;
    for (int64_t i = sl_tensor_count(tensor); i-- > 0;)
        bytes += (int64_t)texts[element_offset(tensor, i)].size;
    return bytes;
}

void sl_tensor_adopt_texts(const sl_tensor *tensor, char *room) {
    sl_string *texts = tensor->data;
    for (int64_t i = 0, count = sl_tensor_count(tensor); i < count; i++) {
        if (texts[i].size) memcpy(room, texts[i].data, texts[i].size);
        texts[i].data = room;
        room += texts[i].size;
    }
}

sl_code sl_tensor_clone(const sl_tensor *tensor, sl_tensor *out_copy, sl_status *st) {
    sl_tensor copy = *tensor;
    if (tensor->layout == SL_RAGGED) {
        int64_t *offsets, rows = tensor->shape[0];
        SL_TRY(sl_tensor_allocate_ragged(&copy, tensor->offsets[rows] - tensor->offsets[0],
                                         &offsets, st));
        memcpy(offsets, tensor->offsets, ((size_t)rows + 1) * sizeof *offsets);
        memcpy(copy.data, tensor->data, (size_t)sl_tensor_bytes(tensor));
    } else {
        char *room;
        int64_t text_bytes = sl_tensor_footprint(tensor) - sl_tensor_bytes(tensor);
        SL_TRY(sl_tensor_allocate_texts(&copy, (size_t)text_bytes, &room, st));
        sl_tensor_copy(&copy, tensor);
        if (sl_dtype_in(copy.dtype, SL_TEXTS)) sl_tensor_adopt_texts(&copy, room);
    }
    *out_copy = copy;
    return SL_OK;
}

bool sl_tensor_contiguous(const sl_tensor *tensor) {
    if (tensor->layout == SL_RAGGED) return false;
    if (sl_tensor_count(tensor) == 0) return true;
    int64_t stride = 1;
    for (int i = tensor->rank - 1; i >= 0; i--) {
        if (tensor->shape[i] != 1 && tensor->strides[i] != stride) return false;
        stride = sl_dim_mul(NULL, stride, tensor->shape[i]);
    }
    return true;
}

bool sl_tensor_same_shape(const sl_tensor *a, const sl_tensor *b) {
    if (a->rank != b->rank || a->rank == SL_UNKNOWN_RANK) return false;
    return memcmp(a->shape, b->shape, (size_t)a->rank * sizeof(sl_dim)) == 0;
}

void sl_tensor_copy(const sl_tensor *to, const sl_tensor *from) {
    int64_t count = sl_tensor_count(from), size = (int64_t)sl_dtype_size(from->dtype), run = 1;
    if (count == 0) return;
    sl_tensor outer[] = {*to, *from};
    int rank = from->rank;
    for (; rank > 0; run *= from->shape[--rank])
        if (from->shape[rank - 1] != 1 &&
            (to->strides[rank - 1] != run || from->strides[rank - 1] != run))
            break;
    outer[0].rank = outer[1].rank = rank;
    outer[0].layout = outer[1].layout = SL_STRIDED;
    for (int64_t i = 0; i < count / run; i++)
        memcpy((char *)to->data + element_offset(&outer[0], i) * size,
               (const char *)from->data + element_offset(&outer[1], i) * size,
               (size_t)(run * size));
}

void sl_tensor_pad(void *to, const sl_tensor *from) {
    int64_t item = item_count(from), width = from->shape[1] * item;
    int64_t size = (int64_t)sl_dtype_size(from->dtype);
    for (int64_t r = 0; r < from->shape[0]; r++) {
        char *row = (char *)to + r * width * size;
        int64_t start = (from->offsets[r] - from->offsets[0]) * item;
        int64_t length = (from->offsets[r + 1] - from->offsets[r]) * item;
        memcpy(row, (const char *)from->data + start * size, (size_t)(length * size));
        for (int64_t i = length; i < width; i++) sl_store_integer(from->dtype, row, i, from->fill);
    }
}

sl_text sl_shape_text(const sl_symbols *symbols, const sl_tensor *tensor) {
    if (tensor->rank == SL_UNKNOWN_RANK) return (sl_text){"[...]"};
    return sl_dims_text(symbols, tensor->shape, tensor->rank);
}
