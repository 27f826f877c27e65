#include "cli/heap.h"

#include <malloc.h>

#include "engine/alloc.h"
#include "engine/buffer.h"

static void set_thresholds(int mapped_bytes, int spare_bytes) {
#ifdef __GLIBC__
    mallopt(M_MMAP_THRESHOLD, mapped_bytes);
    mallopt(M_TRIM_THRESHOLD, spare_bytes);
#else
    (void)mapped_bytes, (void)spare_bytes;
#endif
}

void sl_heap_settle(void) {
    sl_buffer_keep_large(128 << 20);
    sl_alloc_trim();
    set_thresholds(32 << 20, 128 << 20);
}

void sl_heap_unsettle(void) {
    sl_buffer_keep_large(0);
    set_thresholds(128 << 10, 128 << 10);
}
