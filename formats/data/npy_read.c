#include <inttypes.h>
#include <string.h>
#include <utf8proc.h>

#include "engine/alloc.h"
#include "formats/data/npy_header.h"

enum { WINDOW_BYTES = 64 << 10, NEAR_BYTES = 4096, MAX_EMPTY_ROWS = 1 << 24 };

static int64_t data_bytes(const sl_npy_reader *reader) {
    return sl_dim_mul(NULL, reader->rows, reader->row_bytes);
}

sl_code sl_npy_check_length(const sl_npy_reader *reader, sl_status *st) {
    const sl_feed *feed = reader->feed;
    bool regular = feed->file_bytes >= 0;
    int64_t consumed = reader->fortran ? 0 : reader->taken * reader->row_bytes;
    int64_t held =
        regular ? feed->file_bytes - reader->data_offset : consumed + (int64_t)sl_feed_size(feed);
    if (held > data_bytes(reader))
        return sl_fail(st, SL_INVALID_INPUT,
                       "%s: more data follows the array of shape %s; expected one array per file",
                       feed->name, sl_shape_text(NULL, &reader->type).text);
    if (held < data_bytes(reader) && (regular || feed->ended))
        return sl_fail(st, SL_INVALID_INPUT,
                       "%s: the file is truncated: shape %s needs %" PRId64
                       " bytes of data, but it holds %" PRId64,
                       feed->name, sl_shape_text(NULL, &reader->type).text, data_bytes(reader),
                       held);
    return SL_OK;
}

sl_code sl_npy_open(sl_npy_reader *reader, sl_feed *feed, sl_status *st) {
    *reader = (sl_npy_reader){.feed = feed};
    if (sl_npy_header_read(reader, st) != SL_OK) return sl_context(st, "%s", feed->name);
    const sl_tensor *type = &reader->type;
    reader->rows = type->rank ? type->shape[0] : 1;
    reader->row_bytes = reader->item_bytes;
    int64_t extent = sl_dim_mul(NULL, SL_MAX(reader->rows, 1), reader->item_bytes);
    for (int axis = 1; axis < type->rank; axis++) {
        reader->row_bytes = sl_dim_mul(NULL, reader->row_bytes, type->shape[axis]);
        extent = sl_dim_mul(NULL, extent, SL_MAX(type->shape[axis], 1));
    }
    if (extent > INT64_C(1) << 56)
        return sl_fail(st, SL_TOO_LARGE, "%s: shape %s is too large for any file", feed->name,
                       sl_shape_text(NULL, type).text);
    /* Empty rows cost the file nothing, but whoever reads it must still go through them. */
    if (reader->row_bytes == 0 && reader->rows > MAX_EMPTY_ROWS)
        return sl_fail(st, SL_TOO_LARGE, "%s: shape %s has more than %d empty rows", feed->name,
                       sl_shape_text(NULL, type).text, MAX_EMPTY_ROWS);
    reader->fortran &= type->rank > 1;
    return sl_npy_check_length(reader, st);
}

int64_t sl_npy_ready(const sl_npy_reader *reader) {
    int64_t left = reader->rows - reader->taken, held = (int64_t)sl_feed_size(reader->feed);
    if (reader->feed->file_bytes >= 0 || reader->row_bytes == 0) return left;
    if (reader->fortran) return held >= data_bytes(reader) ? left : 0;
    return SL_MIN(left, held / reader->row_bytes);
}

/* A pipe has no size to check beforehand, so its bytes must arrive before room is made for them. */
static sl_code await_rows(sl_npy_reader *reader, int64_t rows, sl_status *st) {
    if (sl_npy_ready(reader) >= rows) return SL_OK;
    int64_t wanted = reader->fortran ? data_bytes(reader) : rows * reader->row_bytes;
    SL_TRY(sl_feed_need(reader->feed, (size_t)wanted, st));
    return sl_npy_check_length(reader, st);
}

static sl_code gather_c(sl_npy_reader *reader, int64_t rows, char *out, sl_status *st) {
    sl_feed *feed = reader->feed;
    int64_t bytes = rows * reader->row_bytes;
    if (feed->file_bytes >= 0)
        return sl_read_at(feed->fd, feed->name, out, bytes,
                          reader->data_offset + reader->taken * reader->row_bytes, st);
    memcpy(out, sl_feed_data(feed), (size_t)bytes);
    feed->consumed += (size_t)bytes;
    return SL_OK;
}

/* Where column `column` of a Fortran-ordered array lies within a row in C order. */
static int64_t place_in_row(const sl_tensor *type, int64_t column) {
    int64_t place = 0;
    for (int axis = 1; axis < type->rank; axis++) {
        place = place * type->shape[axis] + column % type->shape[axis];
        column /= type->shape[axis];
    }
    return place;
}

/* In Fortran order a range of rows is one short run in every column. Runs that lie close together
 * are fetched in one read. */
static sl_code gather_fortran(sl_npy_reader *reader, int64_t rows, char *out, sl_status *st) {
    const sl_feed *feed = reader->feed;
    int64_t item = reader->item_bytes, columns = reader->row_bytes / item;
    int64_t run = rows * item, stride = reader->rows * item;
    int64_t group = stride - run < NEAR_BYTES ? SL_MAX(WINDOW_BYTES / stride, 1) : 1;
    char *window = sl_alloc((size_t)((group - 1) * stride + run));
    if (!window) return sl_no_memory(st);

    sl_code code = SL_OK;
    for (int64_t first = 0; first < columns && code == SL_OK; first += group) {
        int64_t count = SL_MIN(group, columns - first);
        int64_t offset = first * stride + reader->taken * item;
        if (feed->file_bytes >= 0)
            code = sl_read_at(feed->fd, feed->name, window, (count - 1) * stride + run,
                              reader->data_offset + offset, st);
        const char *from = feed->file_bytes >= 0 ? window : sl_feed_data(feed) + offset;
        for (int64_t column = 0; column < count && code == SL_OK; column++) {
            char *to = out + place_in_row(&reader->type, first + column) * item;
            for (int64_t row = 0; row < rows; row++)
                memcpy(to + row * reader->row_bytes, from + column * stride + row * item,
                       (size_t)item);
        }
    }
    sl_free(window);
    return code;
}

static void swap_bytes(char *data, int64_t bytes, int64_t unit) {
    for (char *word = data; word < data + bytes; word += unit) {
        for (int64_t low = 0, high = unit - 1; low < high; low++, high--) {
            char kept = word[low];
            word[low] = word[high];
            word[high] = kept;
        }
    }
}

/* The items of the next rows, in C order and this machine's byte order. */
static sl_code gather(sl_npy_reader *reader, int64_t rows, char *out, sl_status *st) {
    int64_t bytes = rows * reader->row_bytes;
    if (bytes == 0) return SL_OK;
    SL_TRY((reader->fortran ? gather_fortran : gather_c)(reader, rows, out, st));
    if (reader->swapped && reader->kind != 'S')
        swap_bytes(out, bytes, reader->kind == 'U' ? 4 : reader->item_bytes);
    if (reader->kind == 'b')
        for (int64_t i = 0; i < bytes; i++) out[i] = (char)(out[i] != 0);
    return SL_OK;
}

static sl_code bad_item(const sl_npy_reader *reader, int64_t item, const char *why, sl_status *st) {
    int64_t row = reader->taken + item * reader->item_bytes / reader->row_bytes;
    sl_status_set(st, SL_INVALID_INPUT, "%s", why);
    return reader->excuse ? reader->excuse(reader->context, row, st)
                          : sl_context(st, "%s, row %" PRId64, reader->feed->name, row);
}

/* Rewrites code points as UTF-8, which is never longer. False for one that is not a character. */
static bool encode_in_place(char *text, size_t *size) {
    size_t written = 0;
    for (size_t at = 0; at < *size; at += 4) {
        utf8proc_int32_t point;
        memcpy(&point, text + at, 4);
        if (!utf8proc_codepoint_valid(point)) return false;
        written += (size_t)utf8proc_encode_char(point, (utf8proc_uint8_t *)text + written);
    }
    *size = written;
    return true;
}

static sl_code take_texts(sl_npy_reader *reader, int64_t rows, sl_tensor *piece, sl_status *st) {
    char *text;
    SL_TRY(sl_tensor_allocate_texts(piece, (size_t)(rows * reader->row_bytes), &text, st));
    SL_TRY(gather(reader, rows, text, st));
    sl_string *strings = piece->data;
    for (int64_t i = 0, count = sl_tensor_count(piece); i < count; i++) {
        size_t size = (size_t)reader->item_bytes;
        char *item = text + i * reader->item_bytes;
        if (reader->kind == 'U' && !encode_in_place(item, &size)) {
            SL_TRY(bad_item(reader, i, "a string is not valid Unicode", st));
            size = 0;
        }
        while (size > 0 && item[size - 1] == 0) size--;
        strings[i] = (sl_string){item, size};
    }
    return SL_OK;
}

/* From the last item to the first, so that the wider ones overwrite only what has been read. */
static sl_code widen_unsigned(const sl_npy_reader *reader, sl_tensor *piece, sl_status *st) {
    for (int64_t i = sl_tensor_count(piece) - 1; i >= 0; i--) {
        union {
            uint16_t u16;
            uint32_t u32;
            uint64_t u64;
        } item;
        int64_t size = reader->item_bytes;
        memcpy(&item, (const char *)piece->data + i * size, (size_t)size);
        uint64_t value = size == 2 ? item.u16 : size == 4 ? item.u32 : item.u64;
        if (value > INT64_MAX) SL_TRY(bad_item(reader, i, "a uint64 does not fit in int64", st));
        sl_store_integer(piece->dtype, piece->data, i, value > INT64_MAX ? 0 : (int64_t)value);
    }
    return SL_OK;
}

static sl_code take_numbers(sl_npy_reader *reader, int64_t rows, sl_tensor *piece, sl_status *st) {
    SL_TRY(sl_tensor_allocate(piece, st));
    SL_TRY(gather(reader, rows, piece->data, st));
    return reader->kind == 'u' && reader->item_bytes > 1 ? widen_unsigned(reader, piece, st)
                                                         : SL_OK;
}

sl_code sl_npy_take(sl_npy_reader *reader, int64_t rows, sl_tensor *out_rows, sl_status *st) {
    SL_TRY(await_rows(reader, rows, st));
    sl_tensor piece = reader->type;
    if (piece.rank > 0) piece.shape[0] = rows;
    bool texts = sl_dtype_in(piece.dtype, SL_TEXTS);
    sl_code code = (texts ? take_texts : take_numbers)(reader, rows, &piece, st);
    if (code != SL_OK) {
        sl_tensor_release(&piece);
        return code;
    }
    reader->taken += rows;
    *out_rows = piece;
    return SL_OK;
}

sl_code sl_npy_load(const char *path, sl_tensor *out_tensor, sl_status *st) {
    sl_feed feed;
    sl_npy_reader reader;
    SL_TRY(sl_feed_open(&feed, path, st));
    sl_code code = sl_npy_open(&reader, &feed, st);
    if (code == SL_OK) code = sl_npy_take(&reader, reader.rows, out_tensor, st);
    sl_feed_close(&feed);
    return code;
}
