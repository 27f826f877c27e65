/* Added rows repeat the last one, so that they fail only where it does. Added tokens are the
 * tokenizer's padding, as a longer text in the batch would bring about. */
#include "devices/openvino/buckets.h"

#include <string.h>

#include "engine/rows.h"

enum { FEWEST_TOKENS = 8 };

int64_t sl_ov_bucket(int64_t size) {
    int64_t bucket = 1;
    while (bucket < size) bucket *= 2;
    return bucket;
}

/* 0 if rows may not be added. */
static int64_t count_rows(const sl_ov_pass *pass, const sl_tensor in[]) {
    const sl_stage *stage = pass->stage;
    for (size_t i = 0; stage->rows != SL_ROWS_TIED && i < stage->span.inputs.count; i++) {
        const sl_value *input = stage->span.inputs.items[i];
        if (in[i].dtype != SL_NONE && input->row_axis != SL_NO_ROWS &&
            input->tensor.shape[input->row_axis] == pass->graph->spaces.items[stage->space].symbol)
            return in[i].shape[input->row_axis];
    }
    return 0;
}

static bool has_dense_input_of(const sl_ov_pass *pass, sl_dim length) {
    SL_EACH (input, pass->stage->span.inputs) {
        const sl_tensor *type = &(*input)->tensor;
        for (int a = 0; type->layout != SL_RAGGED && a < type->rank; a++)
            if (sl_dim_mentions(pass->graph->symbols, type->shape[a], length)) return true;
    }
    return false;
}

static bool may_add_tokens(const sl_ov_pass *pass) {
    SL_EACH (input, pass->stage->span.inputs) {
        const sl_tensor *type = &(*input)->tensor;
        if (type->layout == SL_RAGGED && has_dense_input_of(pass, type->shape[1])) return false;
    }
    return pass->stage->rows == SL_ROWS_FREE;
}

static sl_code add_rows(sl_tensor *tensor, int axis, int64_t rows, int64_t wanted, sl_status *st) {
    const int64_t each = tensor->shape[axis] / rows;
    sl_tensor grown = sl_tensor_shaped(tensor->dtype, tensor->rank, tensor->shape);
    grown.shape[axis] = each * wanted;
    SL_TRY(sl_tensor_allocate(&grown, st));
    const sl_tensor last = sl_rows_view(tensor, axis, (rows - 1) * each, each);
    sl_tensor place = sl_rows_view(&grown, axis, 0, rows * each);
    sl_tensor_copy(&place, tensor);
    for (int64_t row = rows; row < wanted; row++) {
        place = sl_rows_view(&grown, axis, row * each, each);
        sl_tensor_copy(&place, &last);
    }
    sl_tensor_release(tensor);
    *tensor = grown;
    return SL_OK;
}

typedef struct {
    int64_t rows;     /* that the batch has; 0 adds none */
    int64_t fraction; /* tokens go up to a multiple of their bucket divided by this; 0 adds none */
} padding;

static int64_t padded_length(int64_t length, padding how) {
    const int64_t step =
        how.fraction ? sl_ov_bucket(SL_MAX(length, FEWEST_TOKENS)) / how.fraction : 1;
    return (length + step - 1) / step * step;
}

static bool adds_any(const sl_stage *stage, const sl_tensor in[], padding how) {
    for (size_t i = 0; i < stage->span.inputs.count; i++)
        if (in[i].layout == SL_RAGGED && padded_length(in[i].shape[1], how) > in[i].shape[1])
            return true;
    return how.rows && sl_ov_bucket(how.rows) > how.rows;
}

static sl_code run_padded(sl_ov_pass *pass, const sl_tensor in[], padding how, int64_t limit_bytes,
                          sl_status *st) {
    const int64_t wanted = sl_ov_bucket(how.rows);
    for (size_t i = 0; i < pass->stage->span.inputs.count; i++) {
        const sl_value *value = pass->stage->span.inputs.items[i];
        sl_tensor input = in[i];
        if (input.layout == SL_RAGGED) input.shape[1] = padded_length(input.shape[1], how);
        SL_TRY(sl_ov_pass_take(pass, i, &input, st));
        if (how.rows && wanted > how.rows && input.dtype != SL_NONE &&
            value->row_axis != SL_NO_ROWS)
            SL_TRY(add_rows(sl_ov_tensor(pass, value), value->row_axis, how.rows, wanted, st));
    }
    return sl_ov_pass_run(pass, limit_bytes, st);
}

bool sl_ov_pad(sl_ov_pass *padded, const sl_tensor in[], int64_t limit_bytes) {
    const int64_t rows = count_rows(padded, in), tokens = may_add_tokens(padded);
    /* A bucket may be longer than a model's table of positions, or too large for the memory. */
    const padding tries[] = {{rows, tokens}, {rows, tokens * FEWEST_TOKENS}, {rows}, {0, tokens}};
    for (size_t i = 0; i < SL_COUNT_OF(tries); i++) {
        sl_status st;
        if (!adds_any(padded->stage, in, tries[i])) {
            if (i < 2) return false; /* these are a bucket's shapes already */
            continue;
        }
        if (run_padded(padded, in, tries[i], limit_bytes, &st) == SL_OK && !padded->has_empty)
            return true;
        sl_ov_pass_clear(padded);
    }
    return false;
}

sl_code sl_ov_cut_back(const sl_tensor *padded, const sl_dim shape[], sl_tensor *out_cut,
                       sl_status *st) {
    sl_tensor corner = *padded;
    for (int a = 0; a < corner.rank; a++) corner.shape[a] = SL_MIN(shape[a], corner.shape[a]);
    corner.layout = SL_STRIDED;
    if (!sl_tensor_contiguous(&corner)) return sl_tensor_clone(&corner, out_cut, st);
    sl_tensor_attach(&corner, padded->data);
    corner.buffer = padded->buffer;
    *out_cut = sl_tensor_share(&corner);
    return SL_OK;
}
