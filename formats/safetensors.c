#include "formats/safetensors.h"

#include <endian.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "engine/alloc.h"
#include "engine/problems.h"

enum { LENGTH_BYTES = 8 };

/* Of an empty tensor too, whose other sizes cost the file nothing. */
static const int64_t most_extent = INT64_C(1) << 40;

static const char *const type_names[SL_DTYPE_END] = {
    [SL_F32] = "F32", [SL_F16] = "F16", [SL_BF16] = "BF16", [SL_F64] = "F64", [SL_I8] = "I8",
    [SL_I16] = "I16", [SL_I32] = "I32", [SL_I64] = "I64",   [SL_U8] = "U8",   [SL_BOOL] = "BOOL",
};

/* A tensor's line in the header. One whose type or rank we lack fails only when it is read. */
typedef struct {
    const char *key, *type_name;
    sl_dtype dtype; /* or SL_NONE */
    const json_t *shape;
    int64_t begin, end; /* in the data */
} listing;

/* -1 for anything but a whole number from 0 up. */
static int64_t count_at(const json_t *list, size_t index) {
    const json_t *item = json_array_get(list, index);
    return json_is_integer(item) ? SL_MAX(json_integer_value(item), -1) : -1;
}

static listing listing_of(const char *key, const json_t *entry) {
    const json_t *offsets = json_object_get(entry, "data_offsets");
    listing found = {key,
                     json_string_value(json_object_get(entry, "dtype")),
                     SL_NONE,
                     json_object_get(entry, "shape"),
                     json_array_size(offsets) == 2 ? count_at(offsets, 0) : -1,
                     count_at(offsets, 1)};
    for (sl_dtype dtype = SL_NONE; found.type_name && dtype < SL_DTYPE_END; dtype++)
        if (type_names[dtype] && strcmp(type_names[dtype], found.type_name) == 0)
            found.dtype = dtype;
    return found;
}

static sl_code check_listing(const listing *tensor, int64_t data_bytes, sl_status *st) {
    if (!tensor->type_name || !json_is_array(tensor->shape) || tensor->begin < 0 ||
        tensor->end < tensor->begin)
        return sl_fail(st, SL_INVALID_INPUT,
                       "expected a dtype, a shape, and data_offsets that hold a start and an end");
    if (tensor->end > data_bytes)
        return sl_fail(st, SL_INVALID_INPUT,
                       "it ends at byte %" PRId64 " of the data, but there are only %" PRId64
                       "; the file is cut short",
                       tensor->end, data_bytes);
    int64_t count = 1, extent = 1;
    for (size_t axis = 0; axis < json_array_size(tensor->shape); axis++) {
        int64_t size = count_at(tensor->shape, axis);
        extent = sl_dim_mul(NULL, extent, SL_MAX(size, 1));
        if (size < 0 || extent > most_extent)
            return sl_fail(st, SL_INVALID_INPUT,
                           "its shape must hold whole numbers from 0 up, with a product of at most "
                           "%" PRId64,
                           most_extent);
        count *= size;
    }
    int64_t bytes = tensor->dtype ? count * (int64_t)sl_dtype_size(tensor->dtype) : 0;
    if (!tensor->dtype || bytes == tensor->end - tensor->begin) return SL_OK;
    return sl_fail(st, SL_INVALID_INPUT,
                   "its type and shape need %" PRId64 " bytes, but its data_offsets span %" PRId64,
                   bytes, tensor->end - tensor->begin);
}

static int by_offsets(const void *first, const void *second) {
    const listing *a = first, *b = second;
    if (a->begin != b->begin) return a->begin < b->begin ? -1 : 1;
    return (a->end > b->end) - (a->end < b->end);
}

static sl_code check_listings(const sl_safetensors *file, listing tensors[], sl_status *st) {
    size_t count = 0;
    const char *key;
    const json_t *entry;
    json_object_foreach(file->header, key, entry) {
        tensors[count] = listing_of(key, entry);
        if (check_listing(&tensors[count++], file->feed.file_bytes - file->data_offset, st) !=
            SL_OK)
            return sl_context(st, "tensor '%.100s'", key);
    }
    qsort(tensors, count, sizeof *tensors, by_offsets);
    for (size_t i = 1; i < count; i++)
        if (tensors[i].begin < tensors[i - 1].end)
            return sl_fail(st, SL_INVALID_INPUT, "the tensors '%.100s' and '%.100s' overlap",
                           tensors[i - 1].key, tensors[i].key);
    return SL_OK;
}

/* What people most often have in the place of such a file. */
static const char *likely_cause(const sl_feed *feed) {
    static const struct {
        const char *start, *cause;
    } others[] = {
        {"version https://git-lfs", "; it is a Git LFS pointer, so run: git lfs pull"},
        {"PK\3\4", "; it is a zip archive, as PyTorch's own checkpoints are"},
        {"<", "; it may be a web page, from a download that failed"},
    };
    for (size_t i = 0; i < SL_COUNT_OF(others); i++) {
        size_t size = strlen(others[i].start);
        if (sl_feed_size(feed) >= size && memcmp(sl_feed_data(feed), others[i].start, size) == 0)
            return others[i].cause;
    }
    return "";
}

static sl_code read_length(sl_feed *feed, size_t *out_bytes, sl_status *st) {
    if (feed->file_bytes < 0)
        return sl_fail(st, SL_INVALID_INPUT, "a safetensors file must be a regular file");
    SL_TRY(sl_feed_need(feed, LENGTH_BYTES + 1, st));
    if (sl_feed_size(feed) <= LENGTH_BYTES || sl_feed_data(feed)[LENGTH_BYTES] != '{')
        return sl_fail(st, SL_INVALID_INPUT, "not a safetensors file%s",
                       sl_feed_size(feed) ? likely_cause(feed) : "; it is empty");
    uint64_t length;
    memcpy(&length, sl_feed_data(feed), sizeof length);
    length = le64toh(length);
    if (length > SL_SAFETENSORS_MAX_HEADER_BYTES)
        return sl_fail(st, SL_TOO_LARGE, "its header claims %" PRIu64 " bytes; the limit is %d MiB",
                       length, SL_SAFETENSORS_MAX_HEADER_BYTES >> 20);
    *out_bytes = (size_t)length;
    return SL_OK;
}

static sl_code read_header(sl_safetensors *file, sl_status *st) {
    size_t bytes;
    SL_TRY(read_length(&file->feed, &bytes, st));
    SL_TRY(sl_feed_need(&file->feed, LENGTH_BYTES + bytes, st));
    if (sl_feed_size(&file->feed) < LENGTH_BYTES + bytes)
        return sl_fail(st, SL_INVALID_INPUT, "the file is cut short inside its header of %zu bytes",
                       bytes);
    file->data_offset = LENGTH_BYTES + (int64_t)bytes;
    json_error_t error;
    file->header =
        json_loadb(sl_feed_data(&file->feed) + LENGTH_BYTES, bytes, JSON_REJECT_DUPLICATES, &error);
    if (!file->header)
        return sl_fail(st, SL_INVALID_INPUT, "its header is not valid JSON: byte %d: %s",
                       error.position, error.text);
    json_object_del(file->header, "__metadata__");
    listing *tensors = sl_calloc(json_object_size(file->header) + 1, sizeof *tensors);
    sl_code code = tensors ? check_listings(file, tensors, st) : sl_no_memory(st);
    sl_free(tensors);
    return code;
}

sl_code sl_safetensors_open(sl_safetensors *file, const char *path, sl_status *st) {
    *file = (sl_safetensors){0};
    SL_TRY(sl_feed_open(&file->feed, path, st));
    if (read_header(file, st) == SL_OK) return SL_OK;
    sl_safetensors_close(file);
    return sl_context(st, "%s", path);
}

void sl_safetensors_close(sl_safetensors *file) {
    sl_feed_close(&file->feed);
    json_decref(file->header);
    *file = (sl_safetensors){0};
}

bool sl_safetensors_has(const sl_safetensors *file, const char *key) {
    return json_object_get(file->header, key) != NULL;
}

static sl_code report_missing(const sl_safetensors *file, const char *key, sl_status *st) {
    enum { MOST_COMPARED = 4096 };
    sl_speller speller = {.word = key};
    void *at = json_object_iter(file->header);
    for (int i = 0; at && i < MOST_COMPARED; i++, at = json_object_iter_next(file->header, at))
        sl_speller_offer(&speller, json_object_iter_key(at));
    return sl_fail(st, SL_NOT_FOUND, "%s has no tensor '%s'%s", file->feed.name, key, speller.hint);
}

sl_code sl_safetensors_read(const sl_safetensors *file, const char *key, sl_tensor *out_tensor,
                            sl_status *st) {
    if (!sl_safetensors_has(file, key)) return report_missing(file, key, st);
    const listing found = listing_of(key, json_object_get(file->header, key));
    const size_t rank = json_array_size(found.shape);
    if (!found.dtype)
        return sl_fail(st, SL_UNSUPPORTED, "%s: tensor '%s': the type %.20s is not supported",
                       file->feed.name, key, found.type_name);
    if (rank > SL_MAX_RANK)
        return sl_fail(st, SL_UNSUPPORTED, "%s: tensor '%s' has %zu axes; the limit is %d",
                       file->feed.name, key, rank, SL_MAX_RANK);
    sl_tensor tensor = {.dtype = found.dtype, .rank = (int)rank};
    for (size_t axis = 0; axis < rank; axis++) tensor.shape[axis] = count_at(found.shape, axis);
    SL_TRY(sl_tensor_allocate(&tensor, st));
    const int64_t bytes = found.end - found.begin;
    if (sl_read_at(file->feed.fd, file->feed.name, tensor.data, bytes,
                   file->data_offset + found.begin, st) != SL_OK) {
        sl_tensor_release(&tensor);
        return st->code;
    }
    for (int64_t i = 0; found.dtype == SL_BOOL && i < bytes; i++)
        ((uint8_t *)tensor.data)[i] = ((uint8_t *)tensor.data)[i] != 0;
    *out_tensor = tensor;
    return SL_OK;
}
