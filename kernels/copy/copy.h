/* Copying elements between any two strided layouts. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    SL_COPY_MAX_RANK = 16,
    /* A result of this size would not stay in the caches, so its whole lines are written past them.
     */
    SL_COPY_STREAMED_BYTES = 8 << 20,
};

typedef struct {
    int64_t size;
    int64_t to, from; /* strides in elements; negative ones are fine, and `from` may be 0 */
} sl_copy_axis;

/* No element of `to` may be written twice or lie in `from`. Elements have their type's alignment.
 */
typedef struct {
    void *to;
    const void *from;
    size_t element_bytes;
    int rank;
    sl_copy_axis axes[SL_COPY_MAX_RANK]; /* in any order */
    int64_t whole_bytes; /* if this is one of many copies into a result: the size of that */
    bool cold;           /* a hint that the source is in no cache, though the copy is small */
} sl_copy;

/* Copies with a team of up to `threads`. */
void sl_copy_run(const sl_copy *copy, int threads);
