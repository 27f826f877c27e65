/* UTF-8 text, one string per line. A byte order mark is dropped, lines end in LF, CRLF or CR, the
 * last needs no ending, and an empty line is an empty string. */
#pragma once

#include "engine/tensor.h"
#include "formats/data/feed.h"

enum { SL_MAX_LINE_BYTES = 16 << 20 };

/* Reads a whole file into a string tensor of shape [lines], which the caller releases. The error
 * names the file and, for bad text, the line. */
sl_code sl_lines_load(const char *path, sl_tensor *out_lines, sl_status *st);
/* Takes the white space off both ends of each of those lines, and drops the ones left empty. */
void sl_lines_trim(sl_tensor *lines);

/* Cuts a feed into lines. It starts out zeroed but for `feed`, and holds no memory. */
typedef struct {
    sl_feed *feed;
    int64_t taken, ready; /* lines handed out; lines checked and waiting */
    size_t ready_bytes;   /* of the waiting lines, with their endings */
    size_t searched;      /* bytes after those that are known to hold no ending */
    bool after_cr;        /* the last ending was a CR, to which an LF may still belong */
    bool skipping;        /* what comes before the next ending is dropped */
} sl_lines;

/* Counts the whole lines that the feed holds, without reading, until `ready` reaches `wanted`. A
 * line that is too long or not UTF-8 is an error; those before it can still be taken. */
sl_code sl_lines_scan(sl_lines *lines, int64_t wanted, sl_status *st);
/* With no line ready, passes over the one on which the scan failed. */
void sl_lines_skip(sl_lines *lines);
/* Takes `count` of the ready lines. */
sl_code sl_lines_take(sl_lines *lines, int64_t count, sl_tensor *out_lines, sl_status *st);
