/* Columns of a CSV, TSV or JSON Lines file as one tensor. */
#pragma once

#include "io/files/reader.h"

/* One column gives the shape [rows], and several [rows, columns]. Without `columns` it looks for
 * `name`, as for an input. A bad row fails, with its line. The caller releases *out_tensor. */
sl_code sl_column_file_load(const char *path, const sl_dialect *dialect, const char *name,
                            sl_words columns, sl_dtype dtype, sl_tensor *out_tensor, sl_status *st);
