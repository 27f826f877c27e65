/* The reuse of large buffers. */
#include <stdlib.h>

#include "engine/alloc.h"
#include "tests/support.h"

#define MIB ((size_t)1 << 20)

static int live_blocks;

static void *counted_resize(void *block, size_t bytes) {
    live_blocks += !block;
    return realloc(block, bytes);
}

static void counted_release(void *block) {
    live_blocks--;
    free(block);
}

static void large_buffers_are_kept_within_the_limit(void **state) {
    (void)state;
    sl_allocator_set(&(sl_allocator){counted_resize, counted_release});
    sl_buffer_release(sl_buffer_create(40 * MIB));
    assert_int_equal(live_blocks, 0);

    sl_buffer_keep_large(64 * MIB);
    sl_buffer_release(sl_buffer_create(MIB));
    assert_int_equal(live_blocks, 0);
    sl_buffer_release(sl_buffer_create(40 * MIB));
    sl_buffer *near = sl_buffer_create(36 * MIB);
    assert_int_equal(live_blocks, 1);
    assert_int_equal(near->bytes, 36 * MIB);
    sl_buffer_release(near);

    sl_buffer *half = sl_buffer_create(20 * MIB), *larger = sl_buffer_create(41 * MIB);
    assert_int_equal(live_blocks, 3);
    sl_buffer_release(half);
    sl_buffer_release(larger); /* pushes the oldest out */
    assert_int_equal(live_blocks, 2);
    sl_buffer_release(sl_buffer_create(65 * MIB)); /* is not kept, and pushes nothing out */
    assert_int_equal(live_blocks, 2);
    sl_buffer_drop_kept();
    assert_int_equal(live_blocks, 0);
    sl_buffer_release(sl_buffer_create(20 * MIB));
    assert_int_equal(live_blocks, 1);
    sl_buffer_keep_large(0);
    assert_int_equal(live_blocks, 0);
    sl_allocator_set(NULL);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(large_buffers_are_kept_within_the_limit)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
