/* The files that a model is read from. They are read with pread and never mapped, so one that is
 * overwritten meanwhile gives an error instead of SIGBUS. */
#pragma once

#include <time.h>

#include "engine/status.h"

/* A zeroed source is closed. */
typedef struct {
    bool open;
    int descriptor;
    uint64_t bytes;
    struct timespec modified;
} sl_onnx_source;

/* Opens a regular file. No error here names it. */
sl_code sl_onnx_source_open(sl_onnx_source *source, const char *path, sl_status *st);
/* Opens `location`, relative to the folder of the model at `model_path`. With its links resolved it
 * must lie in that folder, or among the blobs of the hub cache entry that the folder belongs to. */
sl_code sl_onnx_source_open_beside(sl_onnx_source *source, const char *model_path,
                                   const char *location, sl_status *st);
void sl_onnx_source_close(sl_onnx_source *source);

/* Reads exactly that many bytes. Fails if the file has changed since it was opened. */
sl_code sl_onnx_source_read(const sl_onnx_source *source, uint64_t offset, size_t bytes, void *to,
                            sl_status *st);
