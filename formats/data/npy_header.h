/* The header of an .npy file: what npy_read.c and npy_write.c share. */
#pragma once

#include "formats/data/npy.h"

enum { SL_NPY_HEADER_BYTES = 256 }; /* of the files that we write; room for any shape */

/* Consumes the header from reader->feed and fills the fields that it decides. The error does not
 * name the file. */
sl_code sl_npy_header_read(sl_npy_reader *reader, sl_status *st);
void sl_npy_header_format(char out_header[SL_NPY_HEADER_BYTES], sl_dtype dtype, int64_t item_bytes,
                          int rank, const int64_t shape[]);
