#include "engine/rows.h"

#include <string.h>

sl_tensor sl_rows_view(const sl_tensor *whole, int axis, int64_t first, int64_t count) {
    sl_tensor view = *whole;
    view.shape[axis] = count;
    if (sl_tensor_count(whole) > 0)
        view.data = (char *)whole->data +
                    first * whole->strides[axis] * (int64_t)sl_dtype_size(whole->dtype);
    view.layout = SL_STRIDED;
    return view;
}

sl_tensor sl_rows_repeat(const sl_tensor *row, int axis, int64_t count) {
    sl_tensor view = sl_rows_view(row, axis, 0, count);
    view.strides[axis] = 0;
    return view;
}

static sl_tensor cut_ragged(const sl_tensor *whole, int64_t first, int64_t count) {
    sl_tensor piece = sl_tensor_share(whole);
    piece.shape[0] = first;
    piece.data = (char *)whole->data + sl_tensor_bytes(&piece);
    piece.offsets += first;
    piece.shape[0] = count;
    piece.shape[1] = 0;
    for (int64_t r = 0; r < count; r++)
        piece.shape[1] = SL_MAX(piece.shape[1], piece.offsets[r + 1] - piece.offsets[r]);
    return piece;
}

sl_code sl_rows_cut(const sl_tensor *whole, int axis, int64_t first, int64_t count,
                    sl_tensor *out_piece, sl_status *st) {
    if (whole->layout == SL_RAGGED) {
        *out_piece = cut_ragged(whole, first, count);
        return SL_OK;
    }
    sl_tensor view = sl_rows_view(whole, axis, first, count);
    if (!sl_tensor_contiguous(&view)) return sl_tensor_clone(&view, out_piece, st);
    sl_tensor_attach(&view, view.data);
    view.buffer = sl_buffer_retain(whole->buffer);
    *out_piece = view;
    return SL_OK;
}

static sl_code join_ragged(const sl_tensor *const pieces[], size_t count, sl_tensor *whole,
                           sl_status *st) {
    int64_t items = 0, *offsets;
    for (size_t p = 0; p < count; p++) {
        items += pieces[p]->offsets[pieces[p]->shape[0]] - pieces[p]->offsets[0];
        whole->shape[1] = SL_MAX(whole->shape[1], pieces[p]->shape[1]);
    }
    SL_TRY(sl_tensor_allocate_ragged(whole, items, &offsets, st));
    char *data = whole->data;
    *offsets = 0;
    for (size_t p = 0; p < count; p++) {
        const sl_tensor *piece = pieces[p];
        for (int64_t r = 0; r < piece->shape[0]; r++, offsets++)
            offsets[1] = offsets[0] + piece->offsets[r + 1] - piece->offsets[r];
        data = mempcpy(data, piece->data, (size_t)sl_tensor_bytes(piece));
    }
    return SL_OK;
}

static sl_code join_dense(const sl_tensor *const pieces[], size_t count, int axis, sl_tensor *whole,
                          sl_status *st) {
    int64_t text_bytes = 0, first = 0;
    bool texts = sl_dtype_in(whole->dtype, SL_TEXTS);
    for (size_t p = 0; texts && p < count; p++)
        text_bytes += sl_tensor_footprint(pieces[p]) - sl_tensor_bytes(pieces[p]);
    char *room;
    SL_TRY(sl_tensor_allocate_texts(whole, (size_t)text_bytes, &room, st));
    char *end = whole->data;
    int64_t row_bytes = whole->shape[0] ? sl_tensor_bytes(whole) / whole->shape[0] : 0;
    for (size_t p = 0; p < count; first += pieces[p++]->shape[axis]) {
        if (pieces[p]->shape[axis] == 0) continue;
        if (axis == 0) {
            end = mempcpy(end, pieces[p]->data, (size_t)(pieces[p]->shape[0] * row_bytes));
        } else {
            sl_tensor place = sl_rows_view(whole, axis, first, pieces[p]->shape[axis]);
            sl_tensor_copy(&place, pieces[p]);
        }
    }
    if (texts) sl_tensor_adopt_texts(whole, room);
    return SL_OK;
}

static bool agree(const sl_tensor *a, const sl_tensor *b, int row_axis) {
    for (int axis = a->layout == SL_RAGGED ? 2 : 0; axis < a->rank; axis++)
        if (axis != row_axis && a->shape[axis] != b->shape[axis]) return false;
    return true;
}

sl_code sl_rows_join(const sl_tensor *const pieces[], size_t count, int axis, sl_tensor *out_whole,
                     sl_status *st) {
    sl_tensor whole = *pieces[0];
    for (size_t p = 1; p < count; p++) {
        if (whole.shape[axis] == 0)
            whole = *pieces[p];
        else if (pieces[p]->shape[axis] == 0 || agree(&whole, pieces[p], axis))
            whole.shape[axis] += pieces[p]->shape[axis];
        else
            return sl_fail(st, SL_INVALID_INPUT, "rows of shapes %s and %s cannot be joined",
                           sl_shape_text(NULL, &whole).text, sl_shape_text(NULL, pieces[p]).text);
    }
    SL_TRY(whole.layout == SL_RAGGED ? join_ragged(pieces, count, &whole, st)
                                     : join_dense(pieces, count, axis, &whole, st));
    *out_whole = whole;
    return SL_OK;
}
