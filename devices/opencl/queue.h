/* A command queue with its kernels and memory: what one batch at a time is enqueued on.
 *
 * Nothing here waits for the device. The first failure stays in `status`, and every later call
 * then does nothing and gives zeros, so callers need not check each. */
#pragma once

#include "devices/opencl/kernels/arguments.h"
#include "devices/opencl/pool.h"
#include "devices/opencl/stage.h"
#include "devices/opencl/watch.h"

/* Something that a kernel checks, and how to word its failure. */
typedef struct {
    const sl_node *node;
    const char *inner; /* the node within a fused one, or NULL */
    int inner_bytes;
    enum { SL_CL_CHECKS_DIVISOR, SL_CL_CHECKS_INDEX, SL_CL_CHECKS_ID } kind;
    int axis;
    int64_t size;
} sl_cl_test;

typedef struct {
    const sl_cl_stage *stage;
    cl_command_queue handle; /* NULL from a fault until the next batch */
    cl_kernel kernels[SL_CL_KERNEL_END];
    sl_cl_pool on_device, pinned;
    int64_t limit_bytes;

    /* Of the batch at hand. */
    sl_status status;
    int64_t host_bytes;
    sl_cl_flight flight;
    SL_ARRAY(sl_cl_test) tests;
    sl_cl_block *report;
} sl_cl_queue;

static inline bool sl_cl_failed(const sl_cl_queue *queue) { return queue->status.code != SL_OK; }

void sl_cl_queue_init(sl_cl_queue *queue, const sl_cl_stage *stage, int64_t limit_bytes);
/* Lets go of all that the driver gave it. The next batch starts afresh. */
void sl_cl_queue_close(sl_cl_queue *queue);
void sl_cl_queue_deinit(sl_cl_queue *queue);
/* Forgets the last batch, which has ended. */
void sl_cl_queue_begin(sl_cl_queue *queue);

/* Counts host memory against the limit, until the batch ends. */
void sl_cl_charge(sl_cl_queue *queue, int64_t bytes);
/* Device memory for a dense tensor, with one user. */
sl_cl_block *sl_cl_take_block(sl_cl_queue *queue, const sl_tensor *tensor);

/* Where the next command puts its event, or NULL after a failure. sl_cl_enqueued follows it. */
cl_event *sl_cl_next_event(sl_cl_queue *queue);
void sl_cl_enqueued(sl_cl_queue *queue, cl_int error, const char *call, const char *what);

/* The data is copied before this returns. */
void sl_cl_upload(sl_cl_queue *queue, cl_mem to, const void *from, int64_t bytes);
/* Gives where the bytes will be once the batch has ended, until the next begins. */
const void *sl_cl_download(sl_cl_queue *queue, cl_mem from, int64_t bytes);
void sl_cl_fill(sl_cl_queue *queue, cl_mem memory, unsigned char byte, int64_t bytes);
/* A kernel takes a struct, and then buffers, of which it does not touch those that are NULL. */
void sl_cl_launch(sl_cl_queue *queue, sl_cl_kernel kernel, int64_t groups, const void *arguments,
                  size_t size, const cl_mem buffers[], size_t buffer_count);

#define SL_CL_LAUNCH(queue, KERNEL, groups, arguments, ...)                                        \
    sl_cl_launch(queue, SL_CL_##KERNEL, groups, &(arguments), sizeof(arguments),                   \
                 (const cl_mem[]){__VA_ARGS__},                                                    \
                 sizeof((const cl_mem[]){__VA_ARGS__}) / sizeof(cl_mem))

static inline int64_t sl_cl_tiles(int64_t count, int64_t tile) { return (count + tile - 1) / tile; }

/* The groups that give each of `count` things a work-item. */
static inline int64_t sl_cl_groups(const sl_cl_queue *queue, int64_t count) {
    return sl_cl_tiles(count, queue->stage->context->group);
}

/* Gives the number by which a kernel says, in the batch's sl_cl_report, that the test failed. */
int sl_cl_add_test(sl_cl_queue *queue, sl_cl_test test);

/* NULL until the batch has a test. */
static inline cl_mem sl_cl_report_memory(const sl_cl_queue *queue) {
    return queue->report ? queue->report->memory : NULL;
}
