/* What an input format is: one sl_reader in one file under readers/, and a line in the table there.
 */
#pragma once

#include "formats/data/feed.h"
#include "formats/data/page.h"
#include "io/files/haul.h"

/* An input as a local or a remote pipeline declares it. */
typedef struct {
    const char *name;
    sl_tensor type; /* without data; -1 stands for a dimension that is not fixed */
    bool optional, pcm;
    int64_t sample_rate; /* 0 for any */
    bool rowless;        /* its first axis is not the rows, even if it is free */
} sl_input_type;

/* How the user says that files are written. Zero leaves it to the file. */
typedef struct {
    const char *format, *delimiter, *decimal;
    bool no_header, no_quotes;
    int64_t skip_lines;
    bool in_config; /* so messages name keys instead of flags */
} sl_dialect;

static inline const char *sl_dialect_word(const sl_dialect *dialect, const char *flag,
                                          const char *key) {
    return dialect->in_config ? key : flag;
}

extern const char *const sl_input_formats[], *const sl_decimal_marks[]; /* end with NULL */
sl_code sl_dialect_check(const sl_dialect *dialect, sl_status *st);

/* What is taken from each row of a file for one input, or to be kept. */
typedef struct {
    const char *name;
    const sl_input_type *wanted; /* NULL if it is kept */
    sl_words columns;            /* as the user has named them; borrowed */
    bool unasked;                /* an optional input that is fed only if the file has its column */
    size_t slot;                 /* among a haul's tensors */
    /* Of the whole file, without data; -1 for a count of rows not known ahead. It is absent if the
     * file has nothing for it. Where shapes vary, it is that of the rows that are ready. */
    sl_tensor type;

    SL_ARRAY(size_t) cells; /* the reader's */
    sl_page data;           /* these two are the shelf's */
    SL_ARRAY(size_t) ends;
} sl_pick;

/* One file or folder being read. It must not move once it is open. */
typedef struct {
    const struct sl_reader *reader;
    const char *name; /* for messages */
    sl_words paths;   /* borrowed; only pictures come as several */
    const sl_dialect *dialect;
    bool has_columns;        /* as its name, its format or what is asked of it shows */
    SL_ARRAY(sl_pick) picks; /* the inputs, at least one, and then what is kept */
    sl_pick places;          /* the rows' lines or names; absent if their numbers tell */
    sl_feed feed;            /* zeroed if the reader opens files itself */
    void *state;             /* the reader's */

    int64_t ready;           /* rows that can be taken without waiting */
    bool complete;           /* no more than those will come */
    bool full;               /* no more will be ready until those are taken */
    bool loaded;             /* its inputs hold all of it */
    int64_t expected_rows;   /* in all, if something tells; else 0 */
    int64_t rate;            /* its rows per second, if the file says; else 0 */
    SL_ARRAY(char *) errors; /* the shelf's */
} sl_source;

typedef struct sl_reader {
    const char *unit; /* what messages call a row */
    bool records;     /* its rows are unrelated, so a benchmark sends each on its own */
    bool columns;     /* it can serve several picks */
    bool shapes_vary;
    size_t state_bytes; /* zeroed at first */

    /* Sets the picks' types, waiting for a pipe's header. */
    sl_code (*open)(sl_source *source, sl_status *st);
    /* Sets `ready`, `complete` and `full` from what the feed holds, without reading, and may stop
     * counting at `wanted`. Bad rows count as any other; it fails if the file cannot go on. */
    sl_code (*scan)(sl_source *source, int64_t wanted, sl_status *st);
    /* Moves the haul's number of rows into the picks' slots, and marks the bad ones. */
    sl_code (*take)(sl_source *source, sl_haul *haul, sl_status *st);
    void (*close)(sl_source *source); /* optional; also after `open` has failed */
} sl_reader;

extern const sl_reader sl_reader_lines, sl_reader_csv, sl_reader_jsonl, sl_reader_npy,
    sl_reader_wav, sl_reader_pictures;

/* The reader that the dialect's format or the path names, or NULL. It opens nothing. */
const sl_reader *sl_reader_named(const char *path, const sl_dialect *dialect);
/* Failing that, sets it by the type that the pipeline wants and the first bytes of the open feed,
 * for which it may wait. */
sl_code sl_source_choose_reader(sl_source *source, sl_status *st);

/* Whether the path ends so, in either letter case. */
bool sl_path_ends_with(const char *path, const char *extension);
bool sl_path_is_picture(const char *path);
bool sl_path_is_folder(const char *path);
