#include "formats/data/npy_header.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { MAGIC_BYTES = 6, MAX_HEADER_BYTES = 64 << 10, BIG = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ };
static const char magic[] = "\x93NUMPY";

/* A size of 0 stands for any. Where two entries give one dtype, the first is the one written. */
static const struct {
    char kind;
    int size;
    sl_dtype dtype;
} types[] = {
    {'f', 2, SL_F16}, {'f', 4, SL_F32},  {'f', 8, SL_F64},    {'i', 1, SL_I8},    {'i', 2, SL_I16},
    {'i', 4, SL_I32}, {'i', 8, SL_I64},  {'u', 1, SL_U8},     {'u', 2, SL_I32},   {'u', 4, SL_I64},
    {'u', 8, SL_I64}, {'b', 1, SL_BOOL}, {'U', 0, SL_STRING}, {'S', 0, SL_BYTES},
};

typedef struct {
    const char *at, *end;
} cursor;

/* Passes over white space and then `word`, if that is next. */
static bool accept(cursor *c, const char *word) {
    while (c->at < c->end && isspace((unsigned char)*c->at)) c->at++;
    size_t size = strlen(word);
    if ((size_t)(c->end - c->at) < size || memcmp(c->at, word, size) != 0) return false;
    c->at += size;
    return true;
}

static bool quoted(cursor *c, cursor *out_text) {
    if (!accept(c, "'") && !accept(c, "\"")) return false;
    *out_text = (cursor){c->at, memchr(c->at, c->at[-1], (size_t)(c->end - c->at))};
    if (out_text->end) c->at = out_text->end + 1;
    return out_text->end != NULL;
}

static bool number(cursor *c, int64_t *out_value) {
    const char *start = c->at;
    for (*out_value = 0; c->at < c->end && isdigit((unsigned char)*c->at); c->at++) {
        if (*out_value >= INT64_MAX / 10) return false;
        *out_value = *out_value * 10 + (*c->at - '0');
    }
    return c->at > start;
}

static sl_code damaged(sl_status *st) {
    return sl_fail(st, SL_INVALID_INPUT,
                   "the .npy header is damaged; expected descr, fortran_order and shape");
}

static sl_code read_type(cursor *c, sl_npy_reader *reader, sl_status *st) {
    if (accept(c, "["))
        return sl_fail(st, SL_UNSUPPORTED,
                       "the array has named fields; save each field on its own");
    cursor text;
    if (!quoted(c, &text) || text.end - text.at < 2) return damaged(st);
    reader->swapped = text.at[0] == (BIG ? '<' : '>');
    reader->kind = text.at[1];
    if (reader->kind == 'O')
        return sl_fail(st, SL_UNSUPPORTED,
                       "the array holds pickled Python objects; convert it first, as with "
                       ".astype(str) or .astype('float32')");
    cursor digits = {text.at + 2, text.end};
    int64_t size;
    bool sized = number(&digits, &size) && digits.at == digits.end && size > 0;
    for (size_t i = 0; sized && i < SL_COUNT_OF(types); i++) {
        if (types[i].kind != reader->kind || (types[i].size && types[i].size != size)) continue;
        reader->type.dtype = types[i].dtype;
        reader->item_bytes = sl_dim_mul(NULL, size, reader->kind == 'U' ? 4 : 1);
        return SL_OK;
    }
    return sl_fail(st, SL_UNSUPPORTED,
                   "type '%.*s' is not supported; expected float16 to float64, integers, bool, "
                   "str or bytes",
                   (int)SL_MIN(text.end - text.at, 16), text.at);
}

static sl_code read_shape(cursor *c, sl_tensor *type, sl_status *st) {
    if (!accept(c, "(")) return damaged(st);
    for (type->rank = 0; !accept(c, ")"); type->rank++) {
        if (type->rank == SL_MAX_RANK)
            return sl_fail(st, SL_UNSUPPORTED, "the array has more than %d axes", SL_MAX_RANK);
        if (!number(c, &type->shape[type->rank])) return damaged(st);
        accept(c, "L"); /* Python 2's long integers */
        accept(c, ",");
    }
    return SL_OK;
}

static sl_code read_entry(cursor *c, sl_npy_reader *reader, sl_status *st) {
    cursor key;
    if (!quoted(c, &key) || !accept(c, ":")) return damaged(st);
    if (accept(&key, "descr")) return read_type(c, reader, st);
    if (accept(&key, "shape")) return read_shape(c, &reader->type, st);
    if (!accept(&key, "fortran_order")) return damaged(st);
    reader->fortran = accept(c, "True");
    return reader->fortran || accept(c, "False") ? SL_OK : damaged(st);
}

static sl_code read_dictionary(cursor c, sl_npy_reader *reader, sl_status *st) {
    reader->type.rank = SL_UNKNOWN_RANK;
    if (!accept(&c, "{")) return damaged(st);
    while (!accept(&c, "}")) {
        SL_TRY(read_entry(&c, reader, st));
        accept(&c, ",");
    }
    return reader->type.dtype && reader->type.rank >= 0 ? SL_OK : damaged(st);
}

static sl_code need(sl_feed *feed, size_t bytes, sl_status *st) {
    SL_TRY(sl_feed_need(feed, bytes, st));
    if (sl_feed_size(feed) >= bytes) return SL_OK;
    return sl_fail(st, SL_INVALID_INPUT, "the file is truncated inside its .npy header");
}

static sl_code check_magic(sl_feed *feed, sl_status *st) {
    SL_TRY(sl_feed_need(feed, MAGIC_BYTES, st));
    size_t size = sl_feed_size(feed);
    if (size == 0)
        return sl_fail(st, SL_INVALID_INPUT, "the file is empty; expected an .npy array");
    if (memcmp(sl_feed_data(feed), magic, SL_MIN(size, MAGIC_BYTES)) == 0) return SL_OK;
    if (size >= 4 && memcmp(sl_feed_data(feed), "PK\3\4", 4) == 0)
        return sl_fail(st, SL_INVALID_INPUT,
                       "this is a zip archive, such as .npz; write one array with numpy.save");
    return sl_fail(st, SL_INVALID_INPUT, "this is not an .npy file; write one with numpy.save");
}

sl_code sl_npy_header_read(sl_npy_reader *reader, sl_status *st) {
    sl_feed *feed = reader->feed;
    SL_TRY(check_magic(feed, st));
    SL_TRY(need(feed, MAGIC_BYTES + 6, st));
    const uint8_t *start = (const uint8_t *)sl_feed_data(feed);
    int version = start[MAGIC_BYTES];
    if (version < 1 || version > 3)
        return sl_fail(st, SL_UNSUPPORTED, ".npy version %d is not supported; expected 1 to 3",
                       version);
    size_t prefix = MAGIC_BYTES + (version == 1 ? 4 : 6), length = 0;
    for (size_t at = prefix; at > MAGIC_BYTES + 2; at--) length = length << 8 | start[at - 1];
    if (length > MAX_HEADER_BYTES)
        return sl_fail(st, SL_TOO_LARGE, "the .npy header claims %zu bytes; the limit is %d",
                       length, MAX_HEADER_BYTES);
    SL_TRY(need(feed, prefix + length, st));
    const char *text = sl_feed_data(feed) + prefix;
    feed->consumed += prefix + length;
    reader->data_offset = (int64_t)(prefix + length);
    return read_dictionary((cursor){text, text + length}, reader, st);
}

void sl_npy_header_format(char out_header[SL_NPY_HEADER_BYTES], sl_dtype dtype, int64_t item_bytes,
                          int rank, const int64_t shape[]) {
    size_t type = 0;
    while (type + 1 < SL_COUNT_OF(types) && types[type].dtype != dtype) type++;
    char kind = types[type].kind, axes[SL_MAX_RANK * 20 + 1] = "";
    for (size_t i = 0, at = 0; i < (size_t)rank; i++)
        at += (size_t)snprintf(axes + at, sizeof axes - at, "%" PRId64 ",", shape[i]);

    enum { PREFIX = MAGIC_BYTES + 4, LENGTH = SL_NPY_HEADER_BYTES - PREFIX };
    memcpy(out_header, magic, MAGIC_BYTES);
    memcpy(out_header + MAGIC_BYTES, (uint8_t[]){1, 0, LENGTH, 0}, 4);
    int used = snprintf(out_header + PREFIX, LENGTH,
                        "{'descr': '%c%c%" PRId64 "', 'fortran_order': False, 'shape': (%s)}",
                        BIG ? '>' : '<', kind, item_bytes / (kind == 'U' ? 4 : 1), axes);
    memset(out_header + PREFIX + used, ' ', (size_t)(LENGTH - used));
    out_header[SL_NPY_HEADER_BYTES - 1] = '\n';
}
