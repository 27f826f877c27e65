/* Counted blocks of memory. Any thread may retain and release. */
#pragma once

#include <stdatomic.h>
#include <stddef.h>

struct sl_device;

typedef struct sl_buffer {
    atomic_size_t references;
    void *data;
    size_t bytes;
    const struct sl_device *space;           /* whose memory it is; NULL for the host's */
    void (*destroy)(struct sl_buffer *self); /* called by the last release */
} sl_buffer;

typedef void sl_buffer_visitor(void *context, const sl_buffer *buffer);

/* Uninitialised host memory aligned to SL_ALIGNMENT, on huge pages if it is large; or NULL. */
sl_buffer *sl_buffer_create(size_t bytes);
/* From now on, keeps large buffers that are released for reuse, up to this many bytes in all. The
 * C library would unmap them, and faulting their pages in again costs more than filling them. The
 * limit is 0 at first, and 0 frees what is kept. */
void sl_buffer_keep_large(size_t limit_bytes);
/* Frees what is kept, and leaves the limit. */
void sl_buffer_drop_kept(void);

/* These accept NULL. */
static inline sl_buffer *sl_buffer_retain_many(sl_buffer *buffer, size_t count) {
    if (buffer) atomic_fetch_add_explicit(&buffer->references, count, memory_order_relaxed);
    return buffer;
}
static inline sl_buffer *sl_buffer_retain(sl_buffer *buffer) {
    return sl_buffer_retain_many(buffer, 1);
}
void sl_buffer_release_many(sl_buffer *buffer, size_t count);
static inline void sl_buffer_release(sl_buffer *buffer) {
    if (buffer) sl_buffer_release_many(buffer, 1);
}
