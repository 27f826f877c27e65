/* Growable arrays. A zeroed one is empty; sl_free(array.items) ends it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define SL_ARRAY(type)                                                                             \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count, capacity;                                                                    \
    }

typedef SL_ARRAY(const char *) sl_words;

/* Makes room for `wanted` items in all; false if memory ran out. `items` is the pointer's address.
 */
bool sl_array_grow(void *items, size_t *capacity, size_t wanted, size_t item_size);

#define sl_array_reserve(array, wanted)                                                            \
    ((wanted) <= (array)->capacity || sl_array_grow(&(array)->items, &(array)->capacity, wanted,   \
                                                    sizeof(__typeof__(*(array)->items))))

/* Appends one item; false if memory ran out. */
#define sl_array_push(array, ...)                                                                  \
    (sl_array_reserve(array, (array)->count + 1) &&                                                \
     ((array)->items[(array)->count] = __VA_ARGS__, ++(array)->count))

/* Loops with `item` pointing at each item. The array must not grow meanwhile. */
#define SL_EACH(item, array)                                                                       \
    for (__typeof__(*(array).items) *item = (array).items;                                         \
         item && item < (array).items + (array).count; item++)
