/* Rows that were read together: the inputs' tensors, which rows are bad, and what the output and
 * messages need to know of them. One thread fills it; from then on it is only read. */
#pragma once

#include "engine/tensor.h"

typedef struct {
    sl_buffer counted;
    int64_t first_row, rows;
    char **errors;    /* for each row NULL, or why it is bad; itself NULL if none is */
    bool shapes_vary; /* its files give each row a shape of its own */
    size_t input_count, kept_count, count;
    /* The inputs, absent where they are left out and meaningless in a bad row; then the kept
     * columns; then, for each file whose rows' numbers do not tell, their lines or names. */
    sl_tensor tensors[];
} sl_haul;

/* NULL without memory. */
sl_haul *sl_haul_create(int64_t first_row, int64_t rows, size_t input_count, size_t kept_count,
                        size_t file_count);
/* These two accept NULL. */
sl_haul *sl_haul_retain(sl_haul *haul);
void sl_haul_release(sl_haul *haul);

/* Rows are numbered as in the files, from `first_row`. */
static inline const char *sl_haul_error(const sl_haul *haul, int64_t row) {
    return haul->errors ? haul->errors[row - haul->first_row] : NULL;
}
/* Marks a row as bad with the failure's text, unless it is already. */
sl_code sl_haul_spoil(sl_haul *haul, int64_t row, sl_status *st);
/* How many rows from that one on are good; 0 if it is bad. */
int64_t sl_haul_good_rows(const sl_haul *haul, int64_t row);

/* A kept column's string begins with its kind, or is empty where the row has no such value. */
typedef enum { SL_KEPT_NOTHING, SL_KEPT_TEXT = 't', SL_KEPT_JSON = 'j' } sl_kept_kind;

typedef struct {
    sl_kept_kind kind;
    sl_string text;
} sl_kept;

/* Nothing for a row that the haul does not hold. */
sl_kept sl_haul_kept(const sl_haul *haul, size_t column, int64_t row);

/* Logs the bad row of that number, from 1. After the first few, only debugging shows them. */
void sl_log_bad_row(int64_t number, const char *error);
