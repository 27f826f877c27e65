/* From the end to the start, so that nothing is overwritten before it is read. A line break ends a
 * record if an even number of quotes follow it. */
#include "formats/data/csv_widen.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "engine/alloc.h"
#include "formats/data/feed.h"

enum { BLOCK_BYTES = 64 << 10 };

typedef struct {
    char from[BLOCK_BYTES], to[2 * BLOCK_BYTES];
    bool quoted;
} blocks;

/* Returns how many bytes it has put at the end of `to`. */
static int64_t widen_block(blocks *b, int64_t bytes) {
    char *end = b->to + sizeof b->to, *at = end;
    while (bytes > 0) {
        char byte = *--at = b->from[--bytes];
        b->quoted ^= byte == '"';
        if (byte == '\n' && !b->quoted) *--at = ',';
    }
    return end - at;
}

static sl_code move_records(int fd, const char *name, int64_t start, int64_t end, int64_t new_end,
                            sl_status *st) {
    blocks *b = sl_calloc(1, sizeof *b);
    sl_code code = b ? SL_OK : sl_no_memory(st);
    while (end > start && code == SL_OK) {
        int64_t bytes = SL_MIN(end - start, BLOCK_BYTES);
        end -= bytes;
        code = sl_read_at(fd, name, b->from, bytes, end, st);
        bytes = widen_block(b, bytes);
        new_end -= bytes;
        if (code == SL_OK)
            code = sl_write_at(fd, name, b->to + sizeof b->to - bytes, bytes, new_end, st);
    }
    sl_free(b);
    return code;
}

sl_code sl_csv_widen(int fd, const char *name, size_t header_bytes, sl_string title, int64_t rows,
                     sl_status *st) {
    int64_t header = (int64_t)header_bytes, added = (int64_t)title.size;
    int64_t end = lseek(fd, 0, SEEK_END), new_end = end + added + rows;
    if (end < 0 || lseek(fd, new_end, SEEK_SET) < 0)
        return sl_fail(st, SL_IO, "cannot write %s: %s", name, strerror(errno));
    SL_TRY(move_records(fd, name, header + 1, end, new_end, st));
    SL_TRY(sl_write_at(fd, name, title.data, added, header, st));
    return sl_write_at(fd, name, "\n", 1, header + added, st);
}
