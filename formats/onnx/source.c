#include "formats/onnx/source.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "formats/loaded.h"

static sl_code cannot(const char *verb, sl_status *st) {
    return sl_fail(st, SL_INVALID_INPUT, "cannot %s: %s", verb, strerror(errno));
}

sl_code sl_onnx_source_open(sl_onnx_source *source, const char *path, sl_status *st) {
    /* Without O_NONBLOCK, opening a named pipe would wait for a writer. */
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0) return cannot("open", st);
    sl_loaded_note(path);
    struct stat about;
    sl_code code = fstat(descriptor, &about) == 0 ? SL_OK : cannot("open", st);
    if (code == SL_OK && !S_ISREG(about.st_mode))
        code = sl_fail(st, SL_INVALID_INPUT, "is %s; expected a regular file",
                       S_ISDIR(about.st_mode) ? "a directory" : "a pipe or device");
    if (code == SL_OK)
        *source = (sl_onnx_source){true, descriptor, (uint64_t)about.st_size, about.st_mtim};
    else
        close(descriptor);
    return code;
}

void sl_onnx_source_close(sl_onnx_source *source) {
    if (source->open) close(source->descriptor);
    source->open = false;
}

static bool inside(const char *path, const char *folder) {
    size_t size = strlen(folder);
    return strncmp(path, folder, size) == 0 && (path[size] == '/' || !path[size] || size == 1);
}

/* The hub keeps a model in .../models--ORG--NAME/snapshots/REVISION/, as links into blobs/. */
static bool among_blobs(const char *path, const char *folder) {
    for (const char *entry = folder; (entry = strstr(entry, "/models--")); entry++) {
        const char *end = strchrnul(entry + 1, '/');
        size_t size = (size_t)(end - folder);
        if (inside(end, "/snapshots") && strncmp(path, folder, size) == 0 &&
            inside(path + size, "/blobs"))
            return true;
    }
    return false;
}

static bool resolve(const char *folder, int folder_size, const char *name, char out_path[]) {
    char joined[PATH_MAX];
    if (snprintf(joined, sizeof joined, "%.*s%s", folder_size, folder, name) < PATH_MAX)
        return realpath(joined, out_path) != NULL;
    errno = ENAMETOOLONG;
    return false;
}

sl_code sl_onnx_source_open_beside(sl_onnx_source *source, const char *model_path,
                                   const char *location, sl_status *st) {
    if (location[0] == '/')
        return sl_fail(st, SL_INVALID_INPUT, "expected a path relative to the model's folder");
    const char *slash = strrchr(model_path, '/');
    int folder_size = slash ? (int)(slash + 1 - model_path) : 0;
    char folder[PATH_MAX], path[PATH_MAX];
    if (!resolve(model_path, folder_size, ".", folder) ||
        !resolve(model_path, folder_size, location, path))
        return cannot("open", st);
    if (!inside(path, folder) && !among_blobs(path, folder))
        return sl_fail(st, SL_INVALID_INPUT, "lies outside the model's folder");
    return sl_onnx_source_open(source, path, st);
}

static bool unchanged(const sl_onnx_source *source) {
    struct stat now;
    return fstat(source->descriptor, &now) == 0 && (uint64_t)now.st_size == source->bytes &&
           now.st_mtim.tv_sec == source->modified.tv_sec &&
           now.st_mtim.tv_nsec == source->modified.tv_nsec;
}

sl_code sl_onnx_source_read(const sl_onnx_source *source, uint64_t offset, size_t bytes, void *to,
                            sl_status *st) {
    size_t done = 0;
    while (done < bytes) {
        ssize_t got =
            pread(source->descriptor, (char *)to + done, bytes - done, (off_t)(offset + done));
        if (got == 0) break;
        if (got > 0)
            done += (size_t)got;
        else if (errno != EINTR)
            return cannot("read", st);
    }
    if (done < bytes || !unchanged(source))
        return sl_fail(st, SL_INVALID_INPUT, "the file changed while it was being read");
    return SL_OK;
}
