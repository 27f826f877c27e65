#include "scheduler/heap.h"

#include "tests/support.h"

enum { ENTRIES = 200, STEPS = 20000 };

static void the_least_key_is_on_top_whatever_is_removed(void **state) {
    (void)state;
    sl_heap heap = {0};
    sl_heap_entry entries[ENTRIES] = {0};
    uint64_t chance = 1;
    for (int step = 0; step < STEPS; step++) {
        chance = chance * UINT64_C(6364136223846793005) + 1;
        sl_heap_entry *entry =
            step % 5 == 0 && heap.least ? heap.least : &entries[(chance >> 33) % ENTRIES];
        if (entry->queued)
            sl_heap_remove(&heap, entry);
        else
            sl_heap_push(&heap, entry, chance >> 56);
        uint64_t least = UINT64_MAX;
        for (int i = 0; i < ENTRIES; i++)
            if (entries[i].queued) least = SL_MIN(least, entries[i].key);
        assert_int_equal(heap.least ? heap.least->key : UINT64_MAX, least);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_least_key_is_on_top_whatever_is_removed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
