#include "io/builtin/files.h"

#include <errno.h>
#include <string.h>

const sl_builtin_file *sl_builtin_find(const sl_builtin_file table[], sl_string name) {
    for (const sl_builtin_file *file = table; file->name; file++)
        if (sl_string_is(name, file->name)) return file;
    return NULL;
}

bool sl_is_builtin(const char *path) {
    return strncmp(path, SL_BUILTIN_PREFIX, strlen(SL_BUILTIN_PREFIX)) == 0;
}

FILE *sl_builtin_open(const char *path) {
    const char *name = path + strlen(SL_BUILTIN_PREFIX);
    const sl_builtin_file *file =
        sl_builtin_find(sl_builtin_files, (sl_string){name, strlen(name)});
    if (file) return fmemopen((void *)file->data, file->size, "rb");
    errno = ENOENT;
    return NULL;
}
