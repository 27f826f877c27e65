#include "devices/opencl/pool.h"

#include "engine/alloc.h"

enum { SMALLEST_BLOCK = 4096, MOST_WASTE = 4, MOST_IDLE_BATCHES = 64 };

static void drop(sl_cl_pool *pool, sl_cl_block **link, cl_command_queue queue) {
    sl_cl_block *block = *link;
    if (block->mapped) {
        sl_cl.EnqueueUnmapMemObject(queue, block->memory, block->mapped, 0, NULL, NULL);
        sl_cl.Flush(queue);
    }
    if (block->memory) sl_cl.ReleaseMemObject(block->memory);
    pool->held_bytes -= block->capacity;
    *link = block->next;
    sl_free(block);
}

/* Drops the blocks without users that have been idle for that many batches. */
static void drop_idle(sl_cl_pool *pool, int batches) {
    for (sl_cl_block **link = &pool->blocks; *link;) {
        if (!(*link)->users && (*link)->idle_batches >= batches)
            drop(pool, link, pool->mapper);
        else
            link = &(*link)->next;
    }
}

static sl_code allocate(sl_cl_pool *pool, sl_cl_block *block, sl_status *st) {
    const sl_cl_context *context = pool->context;
    const size_t size = (size_t)block->capacity;
    cl_int error = CL_SUCCESS;
    block->memory = sl_cl.CreateBuffer(context->handle,
                                       pool->pinned ? CL_MEM_ALLOC_HOST_PTR : CL_MEM_READ_WRITE,
                                       size, NULL, &error);
    SL_TRY(sl_cl_check(error, "clCreateBuffer", st));
    if (!pool->pinned) return SL_OK;
    if (!pool->mapper)
        pool->mapper = sl_cl.CreateCommandQueue(context->handle, context->id, 0, &error);
    SL_TRY(sl_cl_check(error, "clCreateCommandQueue", st));
    block->mapped =
        sl_cl.EnqueueMapBuffer(pool->mapper, block->memory, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0,
                               size, 0, NULL, NULL, &error);
    return sl_cl_check(error, "clEnqueueMapBuffer", st);
}

/* The smallest free block that fits, unless it would be mostly waste. */
static sl_cl_block *best_fit(const sl_cl_pool *pool, int64_t bytes) {
    sl_cl_block *best = NULL;
    for (sl_cl_block *block = pool->blocks; block; block = block->next)
        if (!block->users && block->capacity >= bytes &&
            (!best || block->capacity < best->capacity))
            best = block;
    return best && best->capacity / MOST_WASTE <= SL_MAX(bytes, SMALLEST_BLOCK) ? best : NULL;
}

/* A new block replaces a free one that was a little too small. */
static sl_code grow(sl_cl_pool *pool, int64_t bytes, sl_status *st) {
    sl_cl_block **link = &pool->blocks;
    while (*link && ((*link)->users || (*link)->capacity > bytes || (*link)->capacity < bytes / 2))
        link = &(*link)->next;
    if (*link) drop(pool, link, pool->mapper);
    int64_t capacity = SL_MIN(bytes + bytes / 4, pool->context->largest_buffer);
    if (capacity > pool->limit_bytes - pool->held_bytes) {
        drop_idle(pool, 0);
        capacity = bytes;
    }
    sl_cl_block *block = sl_alloc(sizeof *block);
    if (!block) return sl_no_memory(st);
    *block = (sl_cl_block){.capacity = SL_MAX(capacity, SMALLEST_BLOCK), .next = pool->blocks};
    pool->blocks = block;
    pool->held_bytes += block->capacity;
    if (allocate(pool, block, st) == SL_OK) return SL_OK;
    drop(pool, &pool->blocks, pool->mapper);
    return SL_UNAVAILABLE;
}

sl_code sl_cl_pool_take(sl_cl_pool *pool, int64_t bytes, sl_cl_block **out_block, sl_status *st) {
    sl_cl_block *block = best_fit(pool, bytes);
    if (!block) {
        SL_TRY(grow(pool, bytes, st));
        block = pool->blocks;
    }
    block->users = 1;
    block->idle_batches = 0;
    block->bytes = bytes;
    pool->used_bytes += bytes;
    *out_block = block;
    return SL_OK;
}

void sl_cl_pool_give(sl_cl_pool *pool, sl_cl_block *block) {
    if (block && --block->users == 0) pool->used_bytes -= block->bytes;
}

void sl_cl_pool_recall(sl_cl_pool *pool) {
    for (sl_cl_block *block = pool->blocks; block; block = block->next) {
        block->users = 0;
        block->idle_batches++;
    }
    pool->used_bytes = 0;
    drop_idle(pool, pool->held_bytes > pool->limit_bytes ? 0 : MOST_IDLE_BATCHES);
}

void sl_cl_pool_clear(sl_cl_pool *pool, cl_command_queue queue) {
    while (pool->blocks) drop(pool, &pool->blocks, queue ? queue : pool->mapper);
    if (pool->mapper) sl_cl.ReleaseCommandQueue(pool->mapper);
    pool->mapper = NULL;
    pool->used_bytes = 0;
}
