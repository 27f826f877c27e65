/* What an input format is: one sl_reader, and a line in readers.c's table. */
#pragma once

#include "formats/data/lines.h"
#include "formats/data/npy.h"

/* One file being read. It must not move once it is open. */
typedef struct {
    const struct sl_reader *reader;
    sl_feed feed;
    sl_tensor type; /* of the whole file, without data; -1 for a count of rows not known ahead */
    int64_t ready;  /* rows that can be taken without waiting */
    bool complete;  /* no more than those will come */
    union {
        sl_lines lines;
        sl_npy_reader npy;
    };
} sl_source;

typedef struct sl_reader {
    const char *extension;
    const char *unit;     /* what messages call a row */
    int64_t first_number; /* and what they number the first */
    bool records;         /* its rows are unrelated, so a benchmark sends each on its own */

    sl_code (*open)(sl_source *source, sl_status *st); /* sets `type` */
    /* Sets `ready` and `complete` from what the feed holds, without reading, and may stop counting
     * at `wanted`. If it meets a bad row it fails, but still counts the rows before it. */
    sl_code (*scan)(sl_source *source, int64_t wanted, sl_status *st);
    sl_code (*take)(sl_source *source, int64_t rows, sl_tensor *out_rows, sl_status *st);
} sl_reader;

/* By the path's extension; failing that, by the type that the pipeline wants. */
const sl_reader *sl_reader_for(const char *path, sl_dtype wanted);

/* Whether the path ends so, in either letter case. */
bool sl_path_ends_with(const char *path, const char *extension);
