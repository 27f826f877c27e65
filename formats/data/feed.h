/* The bytes of a file or pipe, read in order into a buffer that grows only as they arrive. */
#pragma once

#include "engine/array.h"
#include "engine/status.h"

typedef struct {
    const char *name; /* for messages */
    int fd;
    int64_t file_bytes; /* of a regular file, which can also be read at any offset; else -1 */
    int64_t read_bytes; /* so far, in order */
    bool ended;         /* a read has met the end */
    SL_ARRAY(char) buffer;
    size_t consumed;
    /* Optional, else 0. Once it is readable, a pipe gives nothing more: sl_feed_readable is false,
     * and sl_feed_more fails with SL_UNAVAILABLE. Such a feed reads little ahead. */
    int stop_fd;
} sl_feed;

/* Borrows the path; "-" is standard input. It does not wait for a named pipe's writer. After a
 * failure there is nothing to close. Errors here and in the readers built on a feed name the file.
 */
sl_code sl_feed_open(sl_feed *feed, const char *path, sl_status *st);
void sl_feed_close(sl_feed *feed); /* accepts a zeroed one */

/* What has been read and not yet consumed. Reading more may move it. */
static inline const char *sl_feed_data(const sl_feed *feed) {
    return feed->buffer.items + feed->consumed;
}
static inline size_t sl_feed_size(const sl_feed *feed) {
    return feed->buffer.count - feed->consumed;
}

/* Whether sl_feed_more would return without waiting. */
bool sl_feed_readable(const sl_feed *feed);
/* Waits until that is so; false if the feed is stopped instead. */
bool sl_feed_await(const sl_feed *feed);
/* Reads once, waiting if need be: it adds at least one byte or sets `ended`. */
sl_code sl_feed_more(sl_feed *feed, sl_status *st);
/* Reads until `bytes` are there or the feed has ended. */
sl_code sl_feed_need(sl_feed *feed, size_t bytes, sl_status *st);

/* Move exactly `bytes` at an offset of a regular file. */
sl_code sl_read_at(int fd, const char *name, void *data, int64_t bytes, int64_t offset,
                   sl_status *st);
sl_code sl_write_at(int fd, const char *name, const void *data, int64_t bytes, int64_t offset,
                    sl_status *st);
