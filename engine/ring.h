/* A bounded lock-free queue of pointers, for any number of producers and consumers. */
#pragma once

#include <stddef.h>

typedef struct sl_ring sl_ring;

sl_ring *sl_ring_create(size_t capacity); /* holds exactly that many; at least 1 */
void sl_ring_destroy(sl_ring *ring);

/* Both move a burst with one atomic claim, never wait, and return how many items they moved. An
 * item that another thread is still moving counts as not there yet, and its cell as not free yet.
 */
size_t sl_ring_push(sl_ring *ring, void *const items[], size_t count);
size_t sl_ring_pop(sl_ring *ring, void *out_items[], size_t count);
