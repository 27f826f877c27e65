/* Pieces that agree in shape and join on axis 0 go straight to their final place. Any others are
 * stored behind them, each after its shape, and laid out when the array's shape is known. */
#include <errno.h>
#include <string.h>
#include <unistd.h>
#include <utf8proc.h>

#include "engine/alloc.h"
#include "formats/data/npy_header.h"

enum { BLOCK_BYTES = 1 << 20 };

/* A shape, and after its axes the size of an item: so a block of bytes with one more axis. */
typedef struct {
    int64_t size[SL_MAX_RANK + 1];
} box;

static int64_t span(const sl_npy_writer *writer, const int64_t size[], int from_axis) {
    return sl_dim_product(NULL, size + from_axis, writer->rank + 1 - from_axis);
}

static sl_code put(const sl_npy_writer *writer, const void *data, int64_t bytes, int64_t at,
                   sl_status *st) {
    return sl_write_at(writer->fd, writer->name, data, bytes, SL_NPY_HEADER_BYTES + at, st);
}

static sl_code get(const sl_npy_writer *writer, void *data, int64_t bytes, int64_t at,
                   sl_status *st) {
    return sl_read_at(writer->fd, writer->name, data, bytes, SL_NPY_HEADER_BYTES + at, st);
}

/* The bytes that a string takes in the file; it is written there too if `out` is given. */
static int64_t store_text(sl_dtype dtype, sl_string text, char *out) {
    if (dtype == SL_BYTES) {
        if (out && text.size) memcpy(out, text.data, text.size);
        return (int64_t)text.size;
    }
    int64_t bytes = 0;
    for (size_t at = 0; at < text.size; bytes += 4) {
        utf8proc_int32_t point;
        utf8proc_ssize_t length = utf8proc_iterate((const utf8proc_uint8_t *)text.data + at,
                                                   (utf8proc_ssize_t)(text.size - at), &point);
        if (out) memcpy(out + bytes, &point, 4);
        at += (size_t)SL_MAX(length, 1);
    }
    return bytes;
}

static int64_t item_bytes(const sl_tensor *piece) {
    if (piece->dtype == SL_BF16) return sizeof(float);
    if (!sl_dtype_in(piece->dtype, SL_TEXTS)) return (int64_t)sl_dtype_size(piece->dtype);
    int64_t widest = piece->dtype == SL_STRING ? 4 : 1;
    for (int64_t i = 0, count = sl_tensor_count(piece); i < count; i++) {
        int64_t bytes = store_text(piece->dtype, ((const sl_string *)piece->data)[i], NULL);
        widest = SL_MAX(widest, bytes);
    }
    return widest;
}

static sl_code put_items(sl_npy_writer *writer, const sl_tensor *piece, int64_t item,
                         sl_status *st) {
    int64_t count = sl_tensor_count(piece);
    if (!sl_dtype_in(piece->dtype, SL_TEXTS | SL_TYPE(SL_BF16)))
        return put(writer, piece->data, count * item, writer->bytes, st);
    char *items = sl_calloc((size_t)count + 1, (size_t)item);
    if (!items) return sl_no_memory(st);
    for (int64_t i = 0; i < count; i++) {
        if (piece->dtype == SL_BF16)
            sl_store_real(SL_F32, items, i, sl_tensor_real(piece, i));
        else
            store_text(piece->dtype, ((const sl_string *)piece->data)[i], items + i * item);
    }
    sl_code code = put(writer, items, count * item, writer->bytes, st);
    sl_free(items);
    return code;
}

/* Widens the array's shape to take in a piece; true if they agree already. */
static bool include(sl_npy_writer *writer, const box *piece) {
    bool agree = true;
    for (int axis = 0; axis <= writer->rank; axis++) {
        if (axis == writer->axis && axis < writer->rank) {
            writer->shape[axis] += piece->size[axis];
        } else if (writer->shape[axis] != piece->size[axis]) {
            agree = false;
            writer->padded |= axis < writer->rank;
            writer->shape[axis] = SL_MAX(writer->shape[axis], piece->size[axis]);
        }
    }
    return agree;
}

sl_code sl_npy_append(sl_npy_writer *writer, const sl_tensor *piece, sl_status *st) {
    sl_dtype dtype = piece->dtype == SL_BF16 ? SL_F32 : piece->dtype;
    box shape = {0};
    memcpy(shape.size, piece->shape, (size_t)piece->rank * sizeof(int64_t));
    shape.size[piece->rank] = item_bytes(piece);
    if (!writer->dtype) {
        writer->dtype = dtype;
        writer->rank = piece->rank;
        memcpy(writer->shape, shape.size, sizeof shape);
        if (piece->rank > 0) writer->shape[writer->axis] = 0;
    } else if (dtype != writer->dtype || piece->rank != writer->rank || piece->rank == 0) {
        return sl_fail(st, SL_UNSUPPORTED, "%s: %s %s cannot be joined to the rows before it",
                       writer->name, sl_dtype_name(dtype), sl_shape_text(NULL, piece).text);
    }

    bool in_place =
        include(writer, &shape) && writer->axis == 0 && writer->bytes == writer->first_bytes;
    if (!in_place) {
        SL_TRY(put(writer, &shape, sizeof shape, writer->bytes, st));
        writer->bytes += sizeof shape;
    }
    SL_TRY(put_items(writer, piece, shape.size[piece->rank], st));
    writer->bytes += span(writer, shape.size, 0);
    if (in_place) {
        memcpy(writer->first, writer->shape, sizeof writer->first);
        writer->first_bytes = writer->bytes;
    }
    return SL_OK;
}

/* Writes a block of bytes into the corner of a larger one. */
static void embed(const sl_npy_writer *writer, char *to, const box *outer, const char *from,
                  const box *inner, int axis) {
    int64_t bytes = span(writer, inner->size, axis);
    int64_t to_step = span(writer, outer->size, axis + 1);
    int64_t from_step = span(writer, inner->size, axis + 1);
    if (to_step == from_step || bytes == 0) {
        memcpy(to, from, (size_t)bytes);
        return;
    }
    for (int64_t i = 0; i < inner->size[axis]; i++)
        embed(writer, to + i * to_step, outer, from + i * from_step, inner, axis + 1);
}

typedef struct {
    int64_t at;   /* where the next stored piece begins */
    int64_t rows; /* that have been laid out */
} progress;

/* Copies the next stored piece to its place in the array that is being built behind them all. */
static sl_code lay_out_piece(const sl_npy_writer *writer, const box *piece, progress *done,
                             sl_status *st) {
    int axis = writer->axis;
    box wide;
    memcpy(wide.size, writer->shape, sizeof wide);
    wide.size[axis] = piece->size[axis];
    int64_t bytes = span(writer, piece->size, 0), wide_bytes = span(writer, wide.size, 0);
    char *block = sl_calloc((size_t)(bytes + wide_bytes) + 1, 1);
    if (!block) return sl_no_memory(st);

    sl_code code = get(writer, block, bytes, done->at, st);
    embed(writer, block + bytes, &wide, block, piece, 0);
    int64_t run = span(writer, wide.size, axis);
    int64_t to = writer->bytes + done->rows * span(writer, wide.size, axis + 1);
    for (int64_t from = 0; from < wide_bytes && code == SL_OK; from += run) {
        code = put(writer, block + bytes + from, run, to, st);
        to += span(writer, writer->shape, axis);
    }
    sl_free(block);
    done->at += bytes;
    done->rows += piece->size[axis];
    return code;
}

static sl_code move_to_front(const sl_npy_writer *writer, sl_status *st) {
    int64_t total = span(writer, writer->shape, 0);
    char *block = sl_alloc(BLOCK_BYTES);
    sl_code code = block ? SL_OK : sl_no_memory(st);
    for (int64_t at = 0; at < total && code == SL_OK; at += BLOCK_BYTES) {
        int64_t bytes = SL_MIN(total - at, BLOCK_BYTES);
        code = get(writer, block, bytes, writer->bytes + at, st);
        if (code == SL_OK) code = put(writer, block, bytes, at, st);
    }
    sl_free(block);
    if (code == SL_OK && ftruncate(writer->fd, SL_NPY_HEADER_BYTES + total) != 0)
        return sl_fail(st, SL_IO, "cannot write %s: %s", writer->name, strerror(errno));
    return code;
}

static sl_code lay_out(const sl_npy_writer *writer, sl_status *st) {
    progress done = {0};
    box piece;
    memcpy(piece.size, writer->first, sizeof piece);
    int64_t block_rows = BLOCK_BYTES / (span(writer, writer->shape, 1) + 1) + 1;
    while (done.rows < writer->first[0]) {
        piece.size[0] = SL_MIN(block_rows, writer->first[0] - done.rows);
        SL_TRY(lay_out_piece(writer, &piece, &done, st));
    }
    while (done.at < writer->bytes) {
        SL_TRY(get(writer, &piece, sizeof piece, done.at, st));
        done.at += sizeof piece;
        SL_TRY(lay_out_piece(writer, &piece, &done, st));
    }
    return move_to_front(writer, st);
}

sl_code sl_npy_finish(sl_npy_writer *writer, sl_status *st) {
    if (writer->bytes > writer->first_bytes) SL_TRY(lay_out(writer, st));
    char header[SL_NPY_HEADER_BYTES];
    sl_npy_header_format(header, writer->dtype, writer->shape[writer->rank], writer->rank,
                         writer->shape);
    return sl_write_at(writer->fd, writer->name, header, sizeof header, 0, st);
}
