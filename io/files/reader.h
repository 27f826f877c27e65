/* What an input format is: one sl_reader, and a line in readers.c's table. */
#pragma once

#include "formats/data/lines.h"
#include "formats/data/npy.h"
#include "formats/data/sound.h"

/* An input as a local or a remote pipeline declares it. */
typedef struct {
    const char *name;
    sl_tensor type; /* without data; -1 stands for a dimension that is not fixed */
    bool optional, pcm;
    int64_t sample_rate; /* 0 for any */
    bool rowless;        /* its first axis is not the rows, even if it is free */
} sl_input_type;

/* One file being read. It must not move once it is open. */
typedef struct {
    const struct sl_reader *reader;
    sl_feed feed;
    sl_tensor type; /* of the whole file, without data; -1 for a count of rows not known ahead */
    int64_t ready;  /* rows that can be taken without waiting */
    bool complete;  /* no more than those will come */
    int64_t rate;   /* its rows per second, if the file says; else 0 */
    union {
        sl_lines lines;
        sl_npy_reader npy;
        sl_sound sound;
    };
} sl_source;

typedef struct sl_reader {
    const char *extension;
    const char *unit;     /* what messages call a row */
    int64_t first_number; /* and what they number the first */
    bool records;         /* its rows are unrelated, so a benchmark sends each on its own */

    /* Sets `type`, waiting for a pipe's header. */
    sl_code (*open)(sl_source *source, const sl_input_type *wanted, sl_status *st);
    /* Sets `ready` and `complete` from what the feed holds, without reading, and may stop counting
     * at `wanted`. If it meets a bad row it fails, but still counts the rows before it. */
    sl_code (*scan)(sl_source *source, int64_t wanted, sl_status *st);
    sl_code (*take)(sl_source *source, int64_t rows, sl_tensor *out_rows, sl_status *st);
    void (*skip)(sl_source *source);  /* optional; passes over the bad row that comes next */
    void (*close)(sl_source *source); /* optional; also after `open` has failed */
} sl_reader;

extern const sl_reader sl_reader_wav;

/* Sets the reader of a source whose feed is open: by the name's extension; failing that, by the
 * type that the pipeline wants and the first bytes, for which it may wait. */
sl_code sl_source_choose_reader(sl_source *source, const sl_input_type *wanted, sl_status *st);

/* Whether the path ends so, in either letter case. */
bool sl_path_ends_with(const char *path, const char *extension);
