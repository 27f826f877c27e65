/* Compiled programs on disk, in $XDG_CACHE_HOME/sluice/opencl. Any thread or process may use it at
 * any time. A slot has one file, which a new key replaces, so the folder does not grow. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct {
    const char *name; /* with `variant`, the slot */
    uint64_t variant;
    uint64_t key; /* of everything that went into the binary */
} sl_cl_cache_entry;

/* Adds bytes to a hash, which starts as 0. */
uint64_t sl_cl_hash(uint64_t hash, const void *data, size_t size);

/* For sl_free. NULL if the file is missing, damaged or for another key. */
unsigned char *sl_cl_cache_read(const sl_cl_cache_entry *entry, size_t *out_size);
/* A failure only earns a warning, once. */
void sl_cl_cache_write(const sl_cl_cache_entry *entry, const unsigned char *binary, size_t size);
