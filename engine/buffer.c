#include "engine/buffer.h"

#include <stdint.h>
#include <sys/mman.h>

#include "engine/alloc.h"

enum { HUGE_PAGE = 2 << 20 };

static void free_host_buffer(sl_buffer *buffer) { sl_free(buffer); }

sl_buffer *sl_buffer_create(size_t bytes) {
    size_t alignment = bytes >= HUGE_PAGE ? HUGE_PAGE : SL_ALIGNMENT;
    sl_buffer *buffer = bytes > PTRDIFF_MAX ? NULL : sl_alloc(sizeof *buffer + alignment + bytes);
    if (!buffer) return NULL;
    char *data = (char *)(buffer + 1);
    data += -(uintptr_t)data & (alignment - 1);
    *buffer =
        (sl_buffer){.references = 1, .data = data, .bytes = bytes, .destroy = free_host_buffer};
#ifdef MADV_HUGEPAGE
    /* Whole pages only, so that the tail does not count as 2 MiB. */
    if (bytes >= HUGE_PAGE) madvise(data, bytes / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
#endif
    return buffer;
}

sl_buffer *sl_buffer_retain(sl_buffer *buffer) {
    if (buffer) atomic_fetch_add_explicit(&buffer->references, 1, memory_order_relaxed);
    return buffer;
}

void sl_buffer_release(sl_buffer *buffer) {
    if (buffer && atomic_fetch_sub_explicit(&buffer->references, 1, memory_order_acq_rel) == 1)
        buffer->destroy(buffer);
}
