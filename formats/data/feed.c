#include "formats/data/feed.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "engine/alloc.h"

enum { READ_BYTES = 128 << 10, STOPPABLE_READ_BYTES = 4 << 10 };

sl_code sl_feed_open(sl_feed *feed, const char *path, sl_status *st) {
    bool standard = strcmp(path, "-") == 0;
    const char *name = standard ? "standard input" : path;
    *feed = (sl_feed){0};
    int fd = standard ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3)
                      : open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0) return sl_fail(st, SL_INVALID_INPUT, "%s: %s", name, strerror(errno));

    *feed = (sl_feed){.name = name, .fd = fd, .file_bytes = -1};
    struct stat about;
    if (fstat(fd, &about) != 0) {
        sl_status_set(st, SL_IO, "%s: %s", name, strerror(errno));
    } else if (S_ISDIR(about.st_mode)) {
        sl_status_set(st, SL_INVALID_INPUT, "%s: is a folder; expected a file", name);
    } else if (!sl_array_reserve(&feed->buffer, (size_t)READ_BYTES)) {
        (void)sl_no_memory(st);
    } else {
        /* Standard input may have been handed over in the middle of a file. */
        if (S_ISREG(about.st_mode) && lseek(fd, 0, SEEK_CUR) == 0) feed->file_bytes = about.st_size;
        return SL_OK;
    }
    sl_feed_close(feed);
    return st->code;
}

void sl_feed_close(sl_feed *feed) {
    if (feed->name) close(feed->fd);
    sl_free(feed->buffer.items);
    *feed = (sl_feed){0};
}

static bool await_data(const sl_feed *feed, int timeout_ms) {
    if (feed->file_bytes >= 0) return true;
    struct pollfd watches[] = {{feed->fd, POLLIN}, {feed->stop_fd ? feed->stop_fd : -1, POLLIN}};
    int ready;
    while ((ready = poll(watches, 2, timeout_ms)) < 0 && errno == EINTR) continue;
    return ready != 0 && !watches[1].revents;
}

bool sl_feed_readable(const sl_feed *feed) { return await_data(feed, 0); }

bool sl_feed_await(const sl_feed *feed) { return await_data(feed, -1); }

sl_code sl_feed_more(sl_feed *feed, sl_status *st) {
    /* Moving only once as much has been consumed keeps the copying linear. */
    size_t held = sl_feed_size(feed);
    if (feed->consumed >= held) {
        memmove(feed->buffer.items, sl_feed_data(feed), held);
        feed->buffer.count = held;
        feed->consumed = 0;
    }
    if (!sl_array_reserve(&feed->buffer, feed->buffer.count + READ_BYTES)) return sl_no_memory(st);
    size_t most = feed->stop_fd && feed->file_bytes < 0 ? STOPPABLE_READ_BYTES : READ_BYTES;
    ssize_t got = -1;
    while (got < 0) {
        /* Waiting comes first: a named pipe reads as ended until its writer has come. */
        if (!sl_feed_await(feed)) return sl_fail(st, SL_UNAVAILABLE, "reading was stopped");
        got = read(feed->fd, feed->buffer.items + feed->buffer.count, most);
        if (got < 0 && errno != EAGAIN && errno != EINTR)
            return sl_fail(st, SL_IO, "cannot read %s: %s", feed->name, strerror(errno));
    }
    feed->buffer.count += (size_t)got;
    feed->read_bytes += got;
    feed->ended = got == 0;
    return SL_OK;
}

sl_code sl_feed_need(sl_feed *feed, size_t bytes, sl_status *st) {
    while (sl_feed_size(feed) < bytes && !feed->ended) SL_TRY(sl_feed_more(feed, st));
    return SL_OK;
}

sl_code sl_read_at(int fd, const char *name, void *data, int64_t bytes, int64_t offset,
                   sl_status *st) {
    for (int64_t done = 0; done < bytes;) {
        ssize_t got = pread(fd, (char *)data + done, (size_t)(bytes - done), offset + done);
        if (got <= 0)
            return sl_fail(st, SL_IO, "cannot read %s: %s", name,
                           got ? strerror(errno) : "it became shorter meanwhile");
        done += got;
    }
    return SL_OK;
}

sl_code sl_write_at(int fd, const char *name, const void *data, int64_t bytes, int64_t offset,
                    sl_status *st) {
    for (int64_t done = 0; done < bytes;) {
        ssize_t put = pwrite(fd, (const char *)data + done, (size_t)(bytes - done), offset + done);
        if (put < 0) return sl_fail(st, SL_IO, "cannot write %s: %s", name, strerror(errno));
        done += put;
    }
    return SL_OK;
}
