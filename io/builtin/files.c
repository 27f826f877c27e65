#include "io/builtin/files.h"

#include <errno.h>
#include <string.h>

bool sl_is_builtin(const char *path) {
    return strncmp(path, SL_BUILTIN_PREFIX, strlen(SL_BUILTIN_PREFIX)) == 0;
}

FILE *sl_builtin_open(const char *path) {
    for (const sl_builtin_file *file = sl_builtin_files; file->name; file++)
        if (strcmp(file->name, path + strlen(SL_BUILTIN_PREFIX)) == 0)
            return fmemopen((void *)file->data, file->size, "rb");
    errno = ENOENT;
    return NULL;
}
