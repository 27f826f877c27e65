/* The files of configs/ that are part of the binary, under paths such as builtin:bert.yaml. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

#include "engine/dtype.h"

#define SL_BUILTIN_PREFIX "builtin:"

typedef struct {
    const char *name;
    const unsigned char *data;
    size_t size;
} sl_builtin_file;

extern const sl_builtin_file sl_builtin_files[]; /* generated; ends with a zeroed entry */

/* In such a table; NULL if it is not there. */
const sl_builtin_file *sl_builtin_find(const sl_builtin_file table[], sl_string name);

bool sl_is_builtin(const char *path);
/* As fopen, for reading a path that sl_is_builtin accepts. */
FILE *sl_builtin_open(const char *path);
