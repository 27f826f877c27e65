#include "io/files/column_file.h"

#include "io/files/inputs.h"

static sl_code load(sl_inputs *inputs, const char *path, sl_words columns, sl_status *st) {
    SL_EACH (column, columns) {
        if (!sl_array_push(&inputs->items->columns, *column)) return sl_no_memory(st);
    }
    SL_TRY(sl_inputs_assign(inputs, path, st));
    SL_TRY(sl_inputs_open_files(inputs, st));
    SL_TRY(sl_inputs_read_headers(inputs, st));
    if (inputs->items->whole.shape[0] > 0) return SL_OK;
    return sl_fail(st, SL_INVALID_INPUT, "%s has no rows", path);
}

/* It is read as the file of an input without rows. */
sl_code sl_column_file_load(const char *path, const sl_dialect *dialect, const char *name,
                            sl_words columns, sl_dtype dtype, sl_tensor *out_tensor,
                            sl_status *st) {
    const sl_input_type wanted = {name, {.dtype = dtype, .rank = SL_UNKNOWN_RANK}};
    sl_inputs inputs;
    sl_code code = sl_inputs_init(&inputs, &wanted, 1, st);
    inputs.dialect = *dialect;
    if (code == SL_OK) code = load(&inputs, path, columns, st);
    if (code == SL_OK) *out_tensor = sl_tensor_share(&inputs.items->whole);
    sl_inputs_close(&inputs);
    return code;
}
