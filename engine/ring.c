#include "engine/ring.h"

#include <stdatomic.h>
#include <stdint.h>

#include "engine/alloc.h"

enum { FREE, FULL };

/* Position p uses cell p % capacity, whose stamp is 2p + FREE while it waits for that item and
 * 2p + FULL while it holds it. The stamp's release and acquire carry the item between threads. */
typedef struct {
    _Atomic uint64_t stamp;
    void *item;
} cell;

typedef struct {
    char gap[SL_ALIGNMENT]; /* keeps producers and consumers off each other's cache line */
    _Atomic uint64_t position;
} end;

struct sl_ring {
    size_t capacity;
    end ends[2]; /* where the next FREE and the next FULL cell are */
    char gap[SL_ALIGNMENT];
    cell cells[];
};

sl_ring *sl_ring_create(size_t capacity) {
    if (capacity == 0) capacity = 1;
    if (capacity > UINT32_MAX) return NULL;
    sl_ring *ring = sl_calloc(1, sizeof *ring + capacity * sizeof(cell));
    if (!ring) return NULL;
    ring->capacity = capacity;
    for (size_t i = 0; i < capacity; i++) atomic_init(&ring->cells[i].stamp, 2 * i + FREE);
    return ring;
}

void sl_ring_destroy(sl_ring *ring) { sl_free(ring); }

static cell *cell_at(sl_ring *ring, uint64_t position) {
    return &ring->cells[position % ring->capacity];
}

/* Cheaper than a division for each. */
static cell *after(sl_ring *ring, cell *place) {
    return place + 1 < ring->cells + ring->capacity ? place + 1 : ring->cells;
}

/* Claims up to `count` neighbouring cells that are in that state. */
static size_t claim(sl_ring *ring, unsigned state, size_t count, uint64_t *out_first) {
    _Atomic uint64_t *position = &ring->ends[state].position;
    for (;;) {
        uint64_t first = atomic_load_explicit(position, memory_order_relaxed), at = first;
        for (cell *place = cell_at(ring, first); at - first < count;
             place = after(ring, place), at++)
            if (atomic_load_explicit(&place->stamp, memory_order_acquire) != 2 * at + state) break;
        *out_first = first;
        if (at == first) {
            if (atomic_load_explicit(position, memory_order_relaxed) == first) return 0;
        } else if (atomic_compare_exchange_weak(position, &first, at)) {
            return at - first;
        }
    }
}

size_t sl_ring_push(sl_ring *ring, void *const items[], size_t count) {
    uint64_t first;
    count = claim(ring, FREE, count, &first);
    cell *place = cell_at(ring, first);
    for (size_t i = 0; i < count; i++, place = after(ring, place)) {
        place->item = items[i];
        atomic_store_explicit(&place->stamp, 2 * (first + i) + FULL, memory_order_release);
    }
    return count;
}

size_t sl_ring_pop(sl_ring *ring, void *out_items[], size_t count) {
    uint64_t first;
    count = claim(ring, FULL, count, &first);
    cell *place = cell_at(ring, first);
    for (size_t i = 0; i < count; i++, place = after(ring, place)) {
        out_items[i] = place->item;
        atomic_store_explicit(&place->stamp, 2 * (first + i + ring->capacity) + FREE,
                              memory_order_release);
    }
    return count;
}
