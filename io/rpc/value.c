#include "io/rpc/value.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "engine/utf8.h"
#include "io/rpc/object.h"

/* Nested lists on their way into a tensor. */
typedef struct {
    sl_tensor *tensor;
    const sl_dim *lengths; /* of the lists at each depth */
    int depth;             /* at which the items lie */
    int64_t next;          /* item */
    size_t text_bytes;
    char *text;
} filler;

typedef sl_code item_visitor(filler *f, const msgpack_object *item, sl_status *st);

static sl_code walk(filler *f, const msgpack_object *value, int depth, item_visitor *visit,
                    sl_status *st) {
    if (depth == f->depth) {
        if (visit(f, value, st) != SL_OK)
            return depth ? sl_context(st, "item %" PRId64, f->next) : st->code;
        f->next++;
        return SL_OK;
    }
    if (value->type != MSGPACK_OBJECT_ARRAY || value->via.array.size != f->lengths[depth])
        return sl_fail(st, SL_INVALID_INPUT,
                       "the lists are ragged: expected a list of %" PRId64
                       " for axis %d, like the first, got %s",
                       f->lengths[depth], depth, sl_object_text(value).text);
    for (uint32_t i = 0; i < value->via.array.size; i++)
        SL_TRY(walk(f, &value->via.array.ptr[i], depth + 1, visit, st));
    return SL_OK;
}

static sl_code measure_item(filler *f, const msgpack_object *item, sl_status *st) {
    sl_dtype dtype = f->tensor->dtype;
    if (!sl_dtype_in(dtype, SL_TEXTS)) return SL_OK;
    bool binary = dtype == SL_BYTES;
    if (item->type != MSGPACK_OBJECT_STR && !(binary && item->type == MSGPACK_OBJECT_BIN))
        return sl_object_refuse(st, binary ? "a bin or a string" : "a string", item);
    sl_string text = sl_object_bytes(item);
    size_t valid = binary ? text.size : sl_utf8_valid_prefix(text.data, text.size);
    if (valid < text.size)
        return sl_fail(st, SL_INVALID_INPUT, "expected valid UTF-8, which ends at byte %zu", valid);
    f->text_bytes += text.size;
    return SL_OK;
}

static sl_code store_text(filler *f, const msgpack_object *item, sl_status *st) {
    (void)st;
    sl_string text = sl_object_bytes(item);
    if (text.size > 0) memcpy(f->text, text.data, text.size);
    ((sl_string *)f->tensor->data)[f->next] = (sl_string){f->text, text.size};
    f->text += text.size;
    return SL_OK;
}

static sl_code refuse_number(const filler *f, const msgpack_object *item, sl_status *st) {
    sl_dtype dtype = f->tensor->dtype;
    if (dtype == SL_BOOL) return sl_object_refuse(st, "true, false, 0 or 1", item);
    return sl_fail(st, SL_INVALID_INPUT, "expected %s within the range of %s, got %s",
                   sl_dtype_in(dtype, SL_FLOATS) ? "a number" : "an integer", sl_dtype_name(dtype),
                   sl_object_text(item).text);
}

static sl_code store_real(filler *f, const msgpack_object *item, sl_status *st) {
    double value;
    if (!sl_object_real(item, &value)) return refuse_number(f, item, st);
    sl_store_real(f->tensor->dtype, f->tensor->data, f->next, value);
    bool overflowed = isfinite(value) && !isfinite(sl_tensor_real(f->tensor, f->next));
    return overflowed ? refuse_number(f, item, st) : SL_OK;
}

/* Whole floats count too, since some languages have no other numbers. */
static bool as_integer(const msgpack_object *item, sl_dtype dtype, int64_t *out_value) {
    double real;
    switch (item->type) {
    case MSGPACK_OBJECT_BOOLEAN: *out_value = item->via.boolean; return dtype == SL_BOOL;
    case MSGPACK_OBJECT_POSITIVE_INTEGER: *out_value = item->via.i64; return *out_value >= 0;
    case MSGPACK_OBJECT_NEGATIVE_INTEGER: *out_value = item->via.i64; return true;
    default:
        if (!sl_object_real(item, &real) || real != trunc(real)) return false;
        if (real < -0x1p63 || real >= 0x1p63) return false;
        *out_value = (int64_t)real;
        return true;
    }
}

static sl_code store_integer(filler *f, const msgpack_object *item, sl_status *st) {
    sl_dtype dtype = f->tensor->dtype;
    int64_t value;
    if (!as_integer(item, dtype, &value) || !sl_dtype_holds(dtype, value))
        return refuse_number(f, item, st);
    sl_store_integer(dtype, f->tensor->data, f->next, value);
    return SL_OK;
}

/* Two passes: only after the first is it certain that the message holds as many items as the
 * shape claims, and how much text. */
static sl_code fill(sl_tensor *tensor, const msgpack_object *value, const sl_dim lengths[],
                    int depth, sl_status *st) {
    filler f = {tensor, lengths, depth};
    SL_TRY(walk(&f, value, 0, measure_item, st));
    f.next = 0;
    if (sl_dtype_in(tensor->dtype, SL_TEXTS)) {
        SL_TRY(sl_tensor_allocate_texts(tensor, f.text_bytes, &f.text, st));
        return walk(&f, value, 0, store_text, st);
    }
    SL_TRY(sl_tensor_allocate(tensor, st));
    return walk(&f, value, 0, sl_dtype_in(tensor->dtype, SL_FLOATS) ? store_real : store_integer,
                st);
}

static sl_code refuse_axes(const sl_message_limits *limits, sl_status *st) {
    return sl_fail(st, SL_INVALID_INPUT, "expected at most %" PRId64 " axes", limits->max_axes);
}

static sl_code decode_plain(const msgpack_object *value, const sl_tensor *declared,
                            const sl_symbols *symbols, const sl_message_limits *limits,
                            sl_tensor *out_tensor, sl_status *st) {
    sl_dim shape[SL_MAX_RANK];
    int depth = 0;
    for (const msgpack_object *list = value; list && list->type == MSGPACK_OBJECT_ARRAY;) {
        if (depth == limits->max_axes) return refuse_axes(limits, st);
        shape[depth++] = list->via.array.size;
        list = list->via.array.size ? list->via.array.ptr : NULL;
    }
    int rank = depth;
    if (depth == 0 && sl_dtype_in(declared->dtype, SL_TEXTS)) {
        int row_rank = declared->rank == SL_UNKNOWN_RANK ? 1 : declared->rank;
        while (rank < row_rank) shape[rank++] = 1;
    } else if (depth > 0 && shape[depth - 1] == 0) {
        /* An empty list cannot show the axes inside it. */
        for (; rank < declared->rank; rank++)
            shape[rank] = sl_dim_known(symbols, declared->shape[rank]) ? declared->shape[rank] : 0;
    }
    *out_tensor = sl_tensor_shaped(declared->dtype, rank, shape);
    return fill(out_tensor, value, shape, depth, st);
}

sl_code sl_decode_shape(const msgpack_object *list, sl_dtype dtype, const sl_message_limits *limits,
                        sl_tensor *out_tensor, sl_status *st) {
    if (list->type != MSGPACK_OBJECT_ARRAY) return sl_object_refuse(st, "a list of sizes", list);
    if (list->via.array.size > limits->max_axes) return refuse_axes(limits, st);
    sl_dim shape[SL_MAX_RANK];
    int rank = (int)list->via.array.size;
    int64_t span = (int64_t)sl_dtype_size(dtype);
    for (int axis = 0; axis < rank; axis++) {
        const msgpack_object *size = &list->via.array.ptr[axis];
        if (size->type != MSGPACK_OBJECT_POSITIVE_INTEGER)
            return sl_object_refuse(st, "sizes that are integers from 0 up", size);
        /* Strides multiply the other axes even where one is 0. */
        if (__builtin_mul_overflow(span, SL_MAX(size->via.u64, 1), &span))
            return sl_fail(st, SL_INVALID_INPUT, "it overflows; expected less than 2^63 bytes");
        shape[axis] = size->via.i64;
    }
    *out_tensor = sl_tensor_shaped(dtype, rank, shape);
    return SL_OK;
}

static sl_code refuse_data(const sl_tensor *tensor, const char *form, int64_t size,
                           const char *unit, const msgpack_object *data, sl_status *st) {
    return sl_fail(st, SL_INVALID_INPUT, "expected %s of %" PRId64 " %s for %s %s, got %s", form,
                   size, unit, sl_dtype_name(tensor->dtype), sl_shape_text(NULL, tensor).text,
                   sl_object_text(data).text);
}

sl_code sl_decode_data(const msgpack_object *data, sl_tensor *tensor, sl_status *st) {
    if (sl_dtype_in(tensor->dtype, SL_TEXTS)) {
        sl_dim count = sl_tensor_count(tensor);
        if (data->type != MSGPACK_OBJECT_ARRAY || data->via.array.size != count)
            return refuse_data(tensor, "a flat list", count, "items", data, st);
        return fill(tensor, data, &count, 1, st);
    }
    int64_t size = sl_tensor_bytes(tensor);
    if (data->type != MSGPACK_OBJECT_BIN || data->via.bin.size != size)
        return refuse_data(tensor, "a bin", size, "bytes", data, st);
    const uint8_t *bytes = (const uint8_t *)data->via.bin.ptr;
    for (int64_t i = 0; tensor->dtype == SL_BOOL && i < size; i++)
        if (bytes[i] > 1)
            return sl_fail(st, SL_INVALID_INPUT,
                           "expected bool bytes of 0 or 1, got %d at byte %" PRId64, bytes[i], i);
    SL_TRY(sl_tensor_allocate(tensor, st));
    if (size > 0) memcpy(tensor->data, bytes, (size_t)size);
    return SL_OK;
}

static sl_code decode_tensor(const msgpack_object *map, const sl_message_limits *limits,
                             sl_tensor *out_tensor, sl_status *st) {
    enum { DTYPE, SHAPE, DATA, FIELDS };
    static const char *const keys[] = {"dtype", "shape", "data", NULL};
    const msgpack_object *fields[FIELDS];
    SL_TRY(sl_object_fields(map, "tensor key", keys, fields, st));
    for (int i = 0; i < FIELDS; i++)
        if (!fields[i])
            return sl_fail(st, SL_INVALID_INPUT,
                           "expected a tensor with dtype, shape and data, but '%s' is missing",
                           keys[i]);
    sl_dtype dtype = sl_object_dtype(fields[DTYPE]);
    if (dtype == SL_NONE)
        return sl_object_refuse(st, "a dtype such as float32, int64 or string", fields[DTYPE]);
    if (sl_decode_shape(fields[SHAPE], dtype, limits, out_tensor, st) != SL_OK)
        return sl_context(st, "shape");
    return sl_decode_data(fields[DATA], out_tensor, st) == SL_OK ? SL_OK : sl_context(st, "data");
}

sl_code sl_decode_value(const msgpack_object *value, const sl_tensor *declared,
                        const sl_symbols *symbols, const sl_message_limits *limits,
                        sl_tensor *out_tensor, sl_status *st) {
    *out_tensor = (sl_tensor){0};
    sl_code code = value->type == MSGPACK_OBJECT_MAP
                       ? decode_tensor(value, limits, out_tensor, st)
                       : decode_plain(value, declared, symbols, limits, out_tensor, st);
    if (code != SL_OK) sl_tensor_release(out_tensor);
    return code;
}
