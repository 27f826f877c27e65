#include "io/files/draft.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "engine/alloc.h"

static sl_code cannot_write(const sl_draft *draft, sl_code code, sl_status *st) {
    return sl_fail(st, code, "cannot write %s: %s", draft->name, strerror(errno));
}

static sl_code spare_inputs(const sl_draft *draft, const struct stat *file, const sl_inputs *inputs,
                            sl_status *st) {
    for (const sl_input *input = inputs->items; input < inputs->items + inputs->count; input++) {
        struct stat other;
        if (input->path && fstat(input->source.feed.fd, &other) == 0 &&
            other.st_dev == file->st_dev && other.st_ino == file->st_ino)
            return sl_fail(st, SL_INVALID_INPUT,
                           "%s is the file of input '%s' and would be overwritten; choose another "
                           "output",
                           draft->name, input->wanted.name);
    }
    return SL_OK;
}

/* Beside the final file, because renaming works only within one file system. `earlier` is the file
 * that it will replace, if any: a link to that stays a link, and its permissions carry over. */
static sl_code open_temporary(sl_draft *draft, const struct stat *earlier, sl_status *st) {
    char resolved[PATH_MAX];
    if (earlier && (!realpath(draft->name, resolved) || access(resolved, W_OK) != 0))
        return cannot_write(draft, SL_INVALID_INPUT, st);
    draft->final = sl_strdup(earlier ? resolved : draft->name);
    if (!draft->final) return sl_no_memory(st);
    draft->temporary = sl_format("%s.%" PRIx64 ".part", draft->final, (uint64_t)sl_now_ns());
    if (!draft->temporary) return sl_no_memory(st);
    draft->fd = open(draft->temporary, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (draft->fd < 0) return cannot_write(draft, SL_INVALID_INPUT, st);
    if (earlier) (void)fchmod(draft->fd, earlier->st_mode & 0777); /* not every file system can */
    return SL_OK;
}

sl_code sl_draft_open(sl_draft *draft, const char *path, const sl_inputs *inputs, sl_status *st) {
    bool standard = strcmp(path, "-") == 0;
    *draft = (sl_draft){.name = sl_strdup(standard ? "standard output" : path), .fd = -1};
    if (!draft->name) return sl_no_memory(st);
    struct stat file;
    bool exists = (standard ? fstat(STDOUT_FILENO, &file) : stat(path, &file)) == 0;
    bool regular = exists && S_ISREG(file.st_mode);
    if (regular) SL_TRY(spare_inputs(draft, &file, inputs, st));
    if (!standard && (regular || !exists)) return open_temporary(draft, exists ? &file : NULL, st);
    draft->fd =
        standard ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3) : open(path, O_WRONLY | O_CLOEXEC);
    return draft->fd < 0 ? cannot_write(draft, SL_INVALID_INPUT, st) : SL_OK;
}

/* How much a pipe takes without waiting, once it takes anything; 0 if writing is stopped instead.
 * It is whole lines where it can be, so that stopping leaves no half of one. */
static size_t await_room(const sl_draft *draft, const char *data, size_t bytes) {
    struct pollfd watches[] = {{draft->fd, POLLOUT}, {draft->stop_fd, POLLIN}};
    while (poll(watches, 2, -1) < 0 && errno == EINTR) continue;
    if (watches[1].revents) return 0;
    if (bytes <= PIPE_BUF) return bytes;
    const char *last = memrchr(data, '\n', PIPE_BUF);
    return last ? (size_t)(last + 1 - data) : PIPE_BUF;
}

sl_code sl_draft_write(sl_draft *draft, const void *data, size_t bytes, sl_status *st) {
    for (size_t done = 0; done < bytes;) {
        const char *rest = (const char *)data + done;
        size_t size = draft->stop_fd ? await_room(draft, rest, bytes - done) : bytes - done;
        if (size == 0) return sl_fail(st, SL_UNAVAILABLE, "writing was stopped");
        ssize_t put = write(draft->fd, rest, size);
        if (put >= 0)
            done += (size_t)put;
        else if (errno == EAGAIN || errno == EINTR)
            poll(&(struct pollfd){.fd = draft->fd, .events = POLLOUT}, 1, -1);
        else
            return cannot_write(draft, SL_IO, st);
    }
    return SL_OK;
}

sl_code sl_draft_flush(sl_draft *draft, sl_status *st) {
    return draft->temporary && fdatasync(draft->fd) != 0 ? cannot_write(draft, SL_IO, st) : SL_OK;
}

sl_code sl_draft_commit(sl_draft *draft, sl_status *st) {
    if (!draft->temporary || rename(draft->temporary, draft->final) == 0) return SL_OK;
    return cannot_write(draft, SL_IO, st);
}

void sl_draft_discard(const sl_draft *draft) {
    if (draft->temporary && draft->fd >= 0) unlink(draft->temporary);
}

void sl_draft_close(sl_draft *draft) {
    sl_draft_discard(draft);
    if (draft->name && draft->fd >= 0) close(draft->fd);
    sl_free(draft->name);
    sl_free(draft->temporary);
    sl_free(draft->final);
    *draft = (sl_draft){0};
}
