/* usage: ring_scene CAPACITY BURST ITEMS
 * Two producers each push that many items through a ring, and two consumers pop them. */
#include <stdlib.h>

#include "engine/alloc.h"
#include "engine/ring.h"
#include "engine/status.h"
#include "tests/proofs/explorer.h"

enum { PAIRS = 2, MOST_ITEMS = 4 };

static sl_ring *ring;
static size_t burst, items;
static bool *popped; /* each item points at its own */

static void *produce(void *first) {
    for (size_t sent = 0; sent < items;) {
        void *next[MOST_ITEMS];
        for (size_t i = 0; i < MOST_ITEMS; i++) next[i] = (bool *)first + sent + i;
        sent += sl_ring_push(ring, next, SL_MIN(burst, items - sent));
    }
    return NULL;
}

static void *consume(void *context) {
    bool *latest[PAIRS] = {popped, popped};
    for (size_t left = items; left > 0;) {
        void *got[MOST_ITEMS] = {0};
        size_t count = sl_ring_pop(ring, got, SL_MIN(burst, left));
        for (size_t i = 0; i < count; i++, left--) {
            bool *item = got[i];
            if (!item || *item) explore_fail("an item came twice, or was never sent");
            bool **before = &latest[(size_t)(item - popped) / items];
            if (item < *before) explore_fail("a producer's items changed places");
            *item = true;
            *before = item;
        }
    }
    return context;
}

int main(int argc, char *argv[]) {
    if (argc != 4) return 2;
    explore_init();
    ring = sl_ring_create(strtoul(argv[1], NULL, 10));
    burst = strtoul(argv[2], NULL, 10);
    items = strtoul(argv[3], NULL, 10);
    popped = sl_calloc(PAIRS, MOST_ITEMS);
    for (size_t i = 0; i < PAIRS; i++) {
        explore_spawn(i ? "producer 1" : "producer 0", produce, popped + i * items);
        explore_spawn(i ? "consumer 1" : "consumer 0", consume, NULL);
    }
    explore();
    return 0;
}
