/* NumPy's .npy files: versions 1 to 3, either byte order, C or Fortran order.
 *
 * `U` arrays are strings and `S` arrays are bytes. uint16 is read as int32, and uint32 and uint64
 * as int64. bfloat16, which NumPy lacks, is written as float32. Errors name the file. */
#pragma once

#include "engine/tensor.h"
#include "formats/data/feed.h"

/* Reads a whole file into a dense tensor, which the caller releases. */
sl_code sl_npy_load(const char *path, sl_tensor *out_tensor, sl_status *st);

/* Reads by ranges of axis 0. An array of rank 0 counts as one row. It holds no memory. */
typedef struct {
    sl_feed *feed;
    sl_tensor type; /* of the whole array, without data */
    int64_t rows, taken;
    char kind; /* NumPy's letter for the stored type */
    bool swapped, fortran;
    int64_t item_bytes, row_bytes, data_offset;
    /* Optional. It is told of a row, counted from the array's first, that holds an item which no
     * tensor can. That item becomes zero or empty; without this, taking it fails. */
    sl_code (*excuse)(void *context, int64_t row, sl_status *st);
    void *context;
} sl_npy_reader;

/* Reads the header, and checks that a regular file is as long as it claims. */
sl_code sl_npy_open(sl_npy_reader *reader, sl_feed *feed, sl_status *st);
/* How many rows can be taken without waiting for a pipe. */
int64_t sl_npy_ready(const sl_npy_reader *reader);
/* Fails if what the feed has read shows that a pipe holds less or more than the array. */
sl_code sl_npy_check_length(const sl_npy_reader *reader, sl_status *st);
/* Takes the next `rows` rows as a dense tensor, waiting for a pipe if need be. */
sl_code sl_npy_take(sl_npy_reader *reader, int64_t rows, sl_tensor *out_rows, sl_status *st);

/* Writes an array piece by piece. It starts out zeroed but for its first three fields, and holds no
 * memory. */
typedef struct {
    int fd;           /* an empty regular file, open for reading and writing */
    const char *name; /* for messages */
    int axis;         /* along which pieces are joined */
    bool padded;      /* some piece was narrower than another */

    sl_dtype dtype;
    int rank;
    int64_t shape[SL_MAX_RANK + 1]; /* so far; after the axes comes the size of an item */
    int64_t first[SL_MAX_RANK + 1]; /* likewise, of the leading pieces that agree in shape */
    int64_t bytes, first_bytes;     /* written after the header; by those pieces */
} sl_npy_writer;

/* Adds a dense piece. All have one type and rank, and one of rank 0 stays alone. Where their other
 * axes differ, the array gets the largest and is filled up with zeros. */
sl_code sl_npy_append(sl_npy_writer *writer, const sl_tensor *piece, sl_status *st);
/* After at least one piece. Until then the file has no header, so nothing takes it for an array. */
sl_code sl_npy_finish(sl_npy_writer *writer, sl_status *st);
