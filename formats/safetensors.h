/* Files in the safetensors format: a JSON header that lists tensors by name, and then their bytes.
 * Errors name the file. */
#pragma once

#include <jansson.h>

#include "engine/tensor.h"
#include "formats/data/feed.h"

enum { SL_SAFETENSORS_MAX_HEADER_BYTES = 8 << 20 };

typedef struct {
    sl_feed feed;
    json_t *header; /* the tensors alone */
    int64_t data_offset;
} sl_safetensors;

/* Reads the header and checks it against the file's length. Borrows the path. After a failure there
 * is nothing to close. */
sl_code sl_safetensors_open(sl_safetensors *file, const char *path, sl_status *st);
void sl_safetensors_close(sl_safetensors *file); /* accepts a zeroed one */

bool sl_safetensors_has(const sl_safetensors *file, const char *key);
/* Reads one tensor, which the caller releases. A key that the file lacks is SL_NOT_FOUND, with the
 * nearest spelling. */
sl_code sl_safetensors_read(const sl_safetensors *file, const char *key, sl_tensor *out_tensor,
                            sl_status *st);
