#include "engine/buffer.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/mman.h>

#include "engine/alloc.h"

enum { HUGE_PAGE = 2 << 20, LARGE_BYTES = 16 << 20, MOST_KEPT = 8 };

typedef struct {
    sl_buffer buffer;
    size_t capacity;
} host_buffer;

static struct {
    pthread_mutex_t lock;
    host_buffer *items[MOST_KEPT + 1]; /* oldest first */
    int count;
    size_t bytes, limit_bytes;
} kept = {PTHREAD_MUTEX_INITIALIZER};

static host_buffer *take_kept(int index) {
    host_buffer *taken = kept.items[index];
    for (kept.count--; index < kept.count; index++) kept.items[index] = kept.items[index + 1];
    kept.bytes -= taken->capacity;
    return taken;
}

/* Enters with the lock and leaves without: unmapping is slow, so nobody waits for it. */
static void evict_and_unlock(size_t limit_bytes) {
    host_buffer *evicted[MOST_KEPT + 1];
    int count = 0;
    while (kept.count > MOST_KEPT || kept.bytes > limit_bytes) evicted[count++] = take_kept(0);
    pthread_mutex_unlock(&kept.lock);
    while (count) sl_free(evicted[--count]);
}

void sl_buffer_keep_large(size_t limit_bytes) {
    pthread_mutex_lock(&kept.lock);
    kept.limit_bytes = limit_bytes;
    evict_and_unlock(limit_bytes);
}

void sl_buffer_drop_kept(void) {
    pthread_mutex_lock(&kept.lock);
    evict_and_unlock(0);
}

static void free_host_buffer(sl_buffer *buffer) {
    host_buffer *host = (host_buffer *)buffer;
    if (host->capacity < LARGE_BYTES) {
        sl_free(host);
        return;
    }
    pthread_mutex_lock(&kept.lock);
    bool fits = host->capacity <= kept.limit_bytes;
    if (fits) {
        kept.items[kept.count++] = host;
        kept.bytes += host->capacity;
    }
    evict_and_unlock(kept.limit_bytes);
    if (!fits) sl_free(host);
}

/* The newest that fits without wasting more than a fifth of itself. */
static sl_buffer *reuse(size_t bytes) {
    host_buffer *found = NULL;
    pthread_mutex_lock(&kept.lock);
    for (int i = kept.count - 1; i >= 0 && !found; i--) {
        size_t capacity = kept.items[i]->capacity;
        if (capacity >= bytes && capacity - bytes <= bytes / 4) found = take_kept(i);
    }
    pthread_mutex_unlock(&kept.lock);
    if (!found) return NULL;
    atomic_init(&found->buffer.references, 1);
    found->buffer.bytes = bytes;
    return &found->buffer;
}

sl_buffer *sl_buffer_create(size_t bytes) {
    sl_buffer *reused = bytes >= LARGE_BYTES ? reuse(bytes) : NULL;
    if (reused) return reused;
    size_t alignment = bytes >= HUGE_PAGE ? HUGE_PAGE : SL_ALIGNMENT;
    host_buffer *host = bytes > PTRDIFF_MAX ? NULL : sl_alloc(sizeof *host + alignment + bytes);
    if (!host) return NULL;
    char *data = (char *)(host + 1);
    data += -(uintptr_t)data & (alignment - 1);
    *host = (host_buffer){
        {.references = 1, .data = data, .bytes = bytes, .destroy = free_host_buffer}, bytes};
#ifdef MADV_HUGEPAGE
    /* Whole pages only, so that the tail does not count as 2 MiB. */
    if (bytes >= HUGE_PAGE) madvise(data, bytes / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
#endif
    return &host->buffer;
}

void sl_buffer_release_many(sl_buffer *buffer, size_t count) {
    if (buffer &&
        atomic_fetch_sub_explicit(&buffer->references, count, memory_order_acq_rel) == count)
        buffer->destroy(buffer);
}
