/* The files that this process has loaded pipelines, constants and models from, so that no output
 * replaces one. Any thread may call these. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

#include "engine/status.h"

/* Nothing is noted outside these two calls, which a program that writes files makes once. */
void sl_loaded_begin(void);
void sl_loaded_end(void);

void sl_loaded_note(const char *path);
/* Whether that is one of them, under any name. Fails if a note was lost for want of memory. */
sl_code sl_loaded_has(const struct stat *file, bool *out_found, sl_status *st);

static inline bool sl_same_file(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}
