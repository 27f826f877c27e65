/* What a stream carries from one part to the next, for an operator that remembers. */
#pragma once

#include "engine/tensor.h"

/* Zeroed at a stream's start. Its tensor is never written to, so that it can be shared. */
typedef struct {
    sl_tensor kept;
    int64_t count;
} sl_memory;

typedef struct {
    sl_memory before; /* borrowed */
    sl_memory after;  /* set by run; the caller releases it, also after a failure */
    bool ends;        /* these are the stream's last rows */
    int64_t allowed;  /* how many of them a rate limit lets pass */
} sl_carry;

/* Makes `to` another reference to what `from` holds. */
static inline void sl_memory_assign(sl_memory *to, const sl_memory *from) {
    sl_memory shared = {sl_tensor_share(&from->kept), from->count};
    sl_tensor_release(&to->kept);
    *to = shared;
}
