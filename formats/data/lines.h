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

/* The end of a line. */
typedef struct {
    int64_t number;  /* of that line, from 1 */
    size_t bytes;    /* from the start of what the feed holds */
    bool after_cr;   /* its ending was a CR, to which an LF may still belong */
    bool unfinished; /* it was too long, and the rest of it is still to come */
} sl_line_end;

/* Cuts a feed into lines. It starts out zeroed but for `feed`, and holds no memory. */
typedef struct {
    sl_feed *feed;
    sl_line_end dropped, given;
    size_t searched; /* bytes after `given` that are known to hold no ending */
} sl_lines;

/* Gives the next line, unchecked, if the feed holds all of it or more than the limit. It does not
 * read, so without a line the text has ended only if the feed has. Lines stay in the feed until
 * they are dropped, and one past the limit must be dropped before the next is asked for. */
bool sl_lines_next(sl_lines *lines, sl_string *out_line);
void sl_lines_drop(sl_lines *lines);
/* Goes back to the first line that was not dropped. */
void sl_lines_rewind(sl_lines *lines);

/* Fails, naming the file, if the line just given is its first and shows that it is no UTF-8 text at
 * all, as with UTF-16 or a spreadsheet's own format. */
sl_code sl_lines_check_file(const sl_lines *lines, sl_string line, sl_status *st);
/* Fails for text that is too long, is not UTF-8 or holds a zero byte. */
sl_code sl_line_check(sl_string line, sl_status *st);
/* The text without spaces and tabs at its ends. */
sl_string sl_line_unpadded(sl_string text);
