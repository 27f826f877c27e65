#include "devices/opencl/cache.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "devices/cache_folder.h"
#include "engine/alloc.h"
#include "engine/log.h"

enum { LARGEST_BINARY = 64 << 20 };

/* Before the binary. Drivers trust what they are given, and may crash on a damaged one. */
typedef struct {
    uint64_t key, size, checksum;
} header;

/* FNV-1a, with its basis folded in. */
uint64_t sl_cl_hash(uint64_t hash, const void *data, size_t size) {
    const uint64_t basis = UINT64_C(0xcbf29ce484222325), prime = UINT64_C(0x100000001b3);
    hash ^= basis;
    for (size_t i = 0; i < size; i++) hash = (hash ^ ((const unsigned char *)data)[i]) * prime;
    return hash ^ basis;
}

/* NULL without a home, or without memory. */
static char *path_of(const sl_cl_cache_entry *entry) {
    char *folder = sl_backend_cache_folder("opencl");
    char *path =
        folder ? sl_format("%s/%s-%016" PRIx64 ".bin", folder, entry->name, entry->variant) : NULL;
    sl_free(folder);
    return path;
}

static unsigned char *read_binary(FILE *file, uint64_t key, size_t *out_size) {
    header head;
    if (fread(&head, sizeof head, 1, file) != 1 || head.key != key || head.size == 0 ||
        head.size > LARGEST_BINARY)
        return NULL;
    unsigned char *binary = sl_alloc(head.size);
    *out_size = head.size;
    if (binary && fread(binary, head.size, 1, file) == 1 &&
        sl_cl_hash(0, binary, head.size) == head.checksum)
        return binary;
    sl_free(binary);
    return NULL;
}

unsigned char *sl_cl_cache_read(const sl_cl_cache_entry *entry, size_t *out_size) {
    char *path = path_of(entry);
    FILE *file = path ? fopen(path, "rbe") : NULL;
    sl_free(path);
    if (!file) return NULL;
    unsigned char *binary = read_binary(file, entry->key, out_size);
    fclose(file);
    return binary;
}

/* They hold code that will run, so they are the user's alone. */
static void make_folders(char *path) {
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = 0;
        mkdir(path, 0700);
        *slash = '/';
    }
}

/* Through a draft, so that a reader sees the old file or the new one. Gives 0 or an errno. */
static int replace(const char *path, char *draft, const header *head, const unsigned char *binary) {
    make_folders(draft);
    const int file = mkostemp(draft, O_CLOEXEC);
    if (file < 0) return errno;
    errno = ENOSPC; /* what a short write means */
    const bool whole = write(file, head, sizeof *head) == sizeof *head &&
                       write(file, binary, head->size) == (ssize_t)head->size;
    const int error = close(file) == 0 && whole && rename(draft, path) == 0 ? 0 : errno;
    if (error) unlink(draft);
    return error;
}

void sl_cl_cache_write(const sl_cl_cache_entry *entry, const unsigned char *binary, size_t size) {
    static atomic_bool warned;
    if (size > LARGEST_BINARY) return;
    const header head = {entry->key, size, sl_cl_hash(0, binary, size)};
    char *path = path_of(entry), *draft = path ? sl_format("%s.XXXXXX", path) : NULL;
    const int error = draft ? replace(path, draft, &head, binary) : 0;
    if (error && !atomic_exchange(&warned, true))
        sl_log(SL_LOG_WARNING, "cannot write %s: %s; OpenCL kernels are compiled at every start",
               path, strerror(error));
    sl_free(path);
    sl_free(draft);
}
