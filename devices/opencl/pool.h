/* A replica's buffers, kept from batch to batch. Its queue runs in order, so a buffer may be handed
 * out again as soon as the last command that reads it has been enqueued. */
#pragma once

#include "devices/opencl/context.h"

typedef struct sl_cl_block {
    cl_mem memory;
    void *mapped; /* in a pinned pool: where the host sees it */
    int64_t capacity;
    int64_t bytes; /* that were asked for, while it has users */
    int users;
    int idle_batches;
    struct sl_cl_block *next;
} sl_cl_block;

/* Zeroed but for the first three fields, it is empty. */
typedef struct {
    const sl_cl_context *context;
    int64_t limit_bytes; /* beyond which it keeps nothing that is not in use */
    /* Host memory, locked for the driver. Transfers from any other kind may block their caller. */
    bool pinned;
    cl_command_queue mapper; /* has no other work, so mapping never waits for a batch */
    sl_cl_block *blocks;
    int64_t held_bytes, used_bytes;
} sl_cl_pool;

/* A block with one user. */
sl_code sl_cl_pool_take(sl_cl_pool *pool, int64_t bytes, sl_cl_block **out_block, sl_status *st);
/* One user fewer. Accepts NULL. */
void sl_cl_pool_give(sl_cl_pool *pool, sl_cl_block *block);
/* Between batches: takes all blocks back, and frees those that have long been idle. */
void sl_cl_pool_recall(sl_cl_pool *pool);
/* Frees everything, once the commands in `queue`, which may be NULL, no longer need it. */
void sl_cl_pool_clear(sl_cl_pool *pool, cl_command_queue queue);
