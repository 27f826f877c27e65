#include "io/files/whole.h"

#include <string.h>

#include "engine/alloc.h"
#include "engine/rows.h"

/* The clone is for strings, whose bytes are the haul's until then. */
static sl_code copy_good(const sl_haul *haul, const sl_tensor *all, int64_t good_rows,
                         sl_tensor *out_good, sl_status *st) {
    sl_tensor good = sl_tensor_shaped(all->dtype, all->rank, all->shape);
    good.shape[0] = good_rows;
    SL_TRY(sl_tensor_allocate(&good, st));
    size_t row_bytes = (size_t)(sl_tensor_bytes(all) / haul->rows);
    char *to = good.data;
    for (int64_t row = 0; row < haul->rows; row++)
        if (!sl_haul_error(haul, row))
            to = mempcpy(to, (const char *)all->data + (size_t)row * row_bytes, row_bytes);
    sl_code code = sl_tensor_clone(&good, out_good, st);
    sl_tensor_release(&good);
    return code;
}

sl_code sl_whole_without_bad(const sl_inputs *inputs, const sl_haul *haul, sl_haul **out_good,
                             sl_status *st) {
    int64_t rows = 0;
    for (int64_t row = 0; row < haul->rows; row++) rows += !sl_haul_error(haul, row);
    sl_haul *good = sl_haul_create(0, rows, inputs->count, 0, 0);
    sl_code code = good ? SL_OK : sl_no_memory(st);
    for (size_t i = 0; i < inputs->count && code == SL_OK; i++) {
        if (sl_input_streams(&inputs->items[i]) && haul->tensors[i].dtype)
            code = copy_good(haul, &haul->tensors[i], rows, &good->tensors[i], st);
        else
            good->tensors[i] = sl_tensor_share(&haul->tensors[i]);
    }
    if (code == SL_OK)
        *out_good = good;
    else
        sl_haul_release(good);
    return code;
}

/* The part that answers `part`'s rows, of which `done` good ones came before. Outputs with other
 * rows go with the first part. */
static sl_code write_part(sl_output *output, const sl_results *all, int64_t done, sl_results *part,
                          sl_status *st) {
    sl_code code = SL_OK;
    SL_EACH (column, output->columns) {
        const sl_tensor *whole = &all->tensors[column->index];
        sl_tensor *piece = &part->tensors[column->index];
        if (column->row_axis == SL_NO_ROWS || (!column->aligned && done == 0))
            *piece = sl_tensor_share(whole);
        else if (code == SL_OK)
            code = sl_rows_cut(whole, column->row_axis, column->aligned ? done : 0,
                               column->aligned ? part->rows : 0, piece, st);
    }
    if (code == SL_OK) code = sl_output_write(output, part, st);
    SL_EACH (column, output->columns) sl_tensor_release(&part->tensors[column->index]);
    return code;
}

sl_code sl_whole_write(sl_output *output, sl_haul *haul, const sl_results *results, sl_status *st) {
    sl_results part = {sl_calloc(output->columns.count + 1, sizeof(sl_tensor)), .haul = haul};
    sl_code code = part.tensors ? SL_OK : sl_no_memory(st);
    for (int64_t done = 0; part.first_row < haul->rows && code == SL_OK;
         part.first_row += part.rows) {
        int64_t good = sl_haul_good_rows(haul, part.first_row);
        part.rows = SL_MAX(good, 1);
        if (good == 0)
            code = sl_output_write_error(output, &part, sl_haul_error(haul, part.first_row), st);
        else if (results && (done == 0 || output->columns.aligned))
            code = write_part(output, results, done, &part, st);
        done += good;
    }
    sl_free(part.tensors);
    return code;
}
