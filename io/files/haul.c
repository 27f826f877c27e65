#include "io/files/haul.h"

#include "engine/alloc.h"
#include "engine/log.h"

enum { LOGGED_BAD_ROWS = 20 };

static void destroy(sl_buffer *counted) {
    sl_haul *haul = SL_CONTAINER_OF(counted, sl_haul, counted);
    for (size_t i = 0; i < haul->count; i++) sl_tensor_release(&haul->tensors[i]);
    for (int64_t i = 0; haul->errors && i < haul->rows; i++) sl_free(haul->errors[i]);
    sl_free(haul->errors);
    sl_free(haul);
}

sl_haul *sl_haul_create(int64_t first_row, int64_t rows, size_t input_count, size_t kept_count,
                        size_t file_count) {
    size_t count = input_count + kept_count + file_count;
    sl_haul *haul = sl_calloc(1, sizeof *haul + count * sizeof(sl_tensor));
    if (!haul) return NULL;
    *haul = (sl_haul){.counted = {1, .destroy = destroy},
                      .first_row = first_row,
                      .rows = rows,
                      .input_count = input_count,
                      .kept_count = kept_count,
                      .count = count};
    return haul;
}

sl_haul *sl_haul_retain(sl_haul *haul) {
    if (haul) sl_buffer_retain(&haul->counted);
    return haul;
}

void sl_haul_release(sl_haul *haul) {
    if (haul) sl_buffer_release(&haul->counted);
}

sl_code sl_haul_spoil(sl_haul *haul, int64_t row, sl_status *st) {
    if (!haul->errors) haul->errors = sl_calloc((size_t)haul->rows, sizeof(char *));
    if (!haul->errors) return sl_no_memory(st);
    char **error = &haul->errors[row - haul->first_row];
    if (!*error) *error = sl_strdup(st->text);
    return *error ? SL_OK : sl_no_memory(st);
}

int64_t sl_haul_good_rows(const sl_haul *haul, int64_t row) {
    int64_t last = haul->first_row + haul->rows, end = haul->errors ? row : last;
    while (end < last && !sl_haul_error(haul, end)) end++;
    return end - row;
}

sl_kept sl_haul_kept(const sl_haul *haul, size_t column, int64_t row) {
    const sl_string *values = haul->tensors[haul->input_count + column].data;
    int64_t at = row - haul->first_row;
    if (at >= haul->rows || values[at].size == 0) return (sl_kept){SL_KEPT_NOTHING, {"", 0}};
    return (sl_kept){(sl_kept_kind)values[at].data[0], {values[at].data + 1, values[at].size - 1}};
}

void sl_log_bad_row(int64_t number, const char *error) {
    if (number == LOGGED_BAD_ROWS + 1 && !sl_log_enabled(SL_LOG_DEBUG))
        sl_log(SL_LOG_ERROR, "further bad rows are not logged; --log-level debug logs them all");
    sl_log(number <= LOGGED_BAD_ROWS ? SL_LOG_ERROR : SL_LOG_DEBUG, "%s", error);
}
