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
#include "formats/loaded.h"

static sl_code cannot_write(const sl_draft *draft, sl_code code, sl_status *st) {
    return sl_fail(st, code, "cannot write %s: %s", draft->name, strerror(errno));
}

bool sl_path_lies_in(const char *path, const struct stat *folder) {
    char resolved[PATH_MAX];
    if (!realpath(path, resolved)) return false;
    for (char *slash; (slash = strrchr(resolved, '/')); *slash = 0) {
        struct stat above;
        slash[1] = 0;
        if (stat(resolved, &above) == 0 && sl_same_file(&above, folder)) return true;
    }
    return false;
}

/* How the source comes to read that file, or NULL if it does not. */
static const char *use_of(const sl_source *source, const char *path, const struct stat *file) {
    struct stat other;
    if (source->feed.name)
        return fstat(source->feed.fd, &other) == 0 && sl_same_file(file, &other) ? "is the file"
                                                                                 : NULL;
    SL_EACH (named, source->paths) {
        if (stat(*named, &other) != 0) continue;
        if (sl_same_file(file, &other)) return "is a file";
        if (S_ISDIR(other.st_mode) && path && sl_path_lies_in(path, &other))
            return "is in the folder";
    }
    return NULL;
}

/* `path` is NULL for standard output, whose file the shell has made already. */
static sl_code spare_inputs(const sl_draft *draft, const char *path, const struct stat *file,
                            const sl_inputs *inputs, sl_status *st) {
    SL_EACH (source, inputs->sources) {
        const char *use = use_of(source, path, file);
        if (use)
            return sl_fail(st, SL_INVALID_INPUT,
                           "%s %s of input '%s' and would be overwritten; choose another output",
                           draft->name, use, source->picks.items->name);
    }
    bool loaded;
    SL_TRY(sl_loaded_has(file, &loaded, st));
    if (!loaded) return SL_OK;
    return sl_fail(st, SL_INVALID_INPUT,
                   "%s is part of the pipeline and would be overwritten; choose another output",
                   draft->name);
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
    if (regular) SL_TRY(spare_inputs(draft, standard ? NULL : path, &file, inputs, st));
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
    bool due = draft->temporary && !draft->withdrawn;
    return due && fdatasync(draft->fd) != 0 ? cannot_write(draft, SL_IO, st) : SL_OK;
}

sl_code sl_draft_commit(sl_draft *draft, sl_status *st) {
    if (draft->withdrawn) sl_draft_discard(draft);
    if (!draft->temporary || draft->withdrawn || rename(draft->temporary, draft->final) == 0)
        return SL_OK;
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
