/* An output file that takes its name only when it is complete, so that a run that fails leaves
 * whatever had that name before. Standard output, pipes and devices are written directly. */
#pragma once

#include <sys/stat.h>

#include "io/files/inputs.h"

/* Whether an existing file is somewhere below that folder, once links are followed. */
bool sl_path_lies_in(const char *path, const struct stat *folder);

/* A zeroed one is closed. */
typedef struct {
    char *name; /* as the user knows it */
    int fd;
    char *temporary, *final; /* NULL where it is written directly */
    bool withdrawn;          /* committing discards it */
    int stop_fd; /* optional, else 0; once it is readable, writing fails with SL_UNAVAILABLE */
} sl_draft;

/* "-" is standard output. Refuses a file that is one of the inputs, lies in a folder that is, or
 * was loaded with the pipeline. Close it after a failure too. */
sl_code sl_draft_open(sl_draft *draft, const char *path, const sl_inputs *inputs, sl_status *st);
/* Waits until all of it is written. */
sl_code sl_draft_write(sl_draft *draft, const void *data, size_t bytes, sl_status *st);
/* Gets the data to the disk, where a full one may show only now. Call it before committing. */
sl_code sl_draft_flush(sl_draft *draft, sl_status *st);
sl_code sl_draft_commit(sl_draft *draft, sl_status *st);
/* Removes the file unless it was committed. Safe in a signal handler. */
void sl_draft_discard(const sl_draft *draft);
void sl_draft_close(sl_draft *draft); /* discards too */
