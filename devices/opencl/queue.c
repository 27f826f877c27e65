#include "devices/opencl/queue.h"

#include <string.h>

static void open_handle(sl_cl_queue *queue) {
    const sl_cl_context *context = queue->stage->context;
    cl_int error = CL_SUCCESS;
    queue->handle = sl_cl.CreateCommandQueue(context->handle, context->id, 0, &error);
    sl_cl_check(error, "clCreateCommandQueue", &queue->status);
}

void sl_cl_queue_init(sl_cl_queue *queue, const sl_cl_stage *stage, int64_t limit_bytes) {
    *queue = (sl_cl_queue){.stage = stage,
                           .on_device = {stage->context, limit_bytes},
                           .pinned = {stage->context, limit_bytes, .pinned = true},
                           .limit_bytes = limit_bytes};
    /* A driver may start a thread for a queue, which must not inherit a worker's one core. Should
     * this fail, the first batch tries again. */
    const sigset_t before = sl_cl_block_signals();
    open_handle(queue);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static void forget_commands(sl_cl_queue *queue) {
    SL_EACH (command, queue->flight.commands) sl_cl.ReleaseEvent(command->event);
    queue->flight.commands.count = 0;
}

void sl_cl_queue_close(sl_cl_queue *queue) {
    forget_commands(queue);
    sl_cl_pool_clear(&queue->on_device, queue->handle);
    sl_cl_pool_clear(&queue->pinned, queue->handle);
    for (sl_cl_kernel kernel = 0; kernel < SL_CL_KERNEL_END; kernel++) {
        if (queue->kernels[kernel]) sl_cl.ReleaseKernel(queue->kernels[kernel]);
        queue->kernels[kernel] = NULL;
    }
    if (queue->handle) sl_cl.ReleaseCommandQueue(queue->handle);
    queue->handle = NULL;
}

void sl_cl_queue_deinit(sl_cl_queue *queue) {
    sl_cl_queue_close(queue);
    sl_free(queue->flight.commands.items);
    sl_free(queue->tests.items);
}

void sl_cl_queue_begin(sl_cl_queue *queue) {
    forget_commands(queue);
    sl_cl_pool_recall(&queue->on_device);
    sl_cl_pool_recall(&queue->pinned);
    queue->status.code = SL_OK;
    queue->host_bytes = 0;
    queue->tests.count = 0;
    queue->report = NULL;
    if (!queue->handle) open_handle(queue);
}

static bool has_room(sl_cl_queue *queue, int64_t bytes) {
    if (sl_cl_failed(queue)) return false;
    const int64_t needed = sl_dim_add(NULL, queue->host_bytes + queue->on_device.used_bytes, bytes);
    return sl_check_working_memory(needed, queue->limit_bytes, &queue->status) == SL_OK;
}

void sl_cl_charge(sl_cl_queue *queue, int64_t bytes) {
    if (has_room(queue, bytes)) queue->host_bytes += bytes;
}

sl_cl_block *sl_cl_take_block(sl_cl_queue *queue, const sl_tensor *tensor) {
    sl_cl_block *block = NULL;
    if (has_room(queue, sl_tensor_bytes(tensor)) &&
        sl_cl_check_size(queue->stage->context, tensor, &queue->status) == SL_OK)
        sl_cl_pool_take(&queue->on_device, sl_tensor_bytes(tensor), &block, &queue->status);
    return block;
}

cl_event *sl_cl_next_event(sl_cl_queue *queue) {
    if (sl_cl_failed(queue)) return NULL;
    if (sl_array_reserve(&queue->flight.commands, queue->flight.commands.count + 1))
        return &queue->flight.commands.items[queue->flight.commands.count].event;
    (void)sl_no_memory(&queue->status);
    return NULL;
}

void sl_cl_enqueued(sl_cl_queue *queue, cl_int error, const char *call, const char *what) {
    if (sl_cl_check(error, call, &queue->status) == SL_OK)
        queue->flight.commands.items[queue->flight.commands.count++].what = what;
}

/* Pinned memory for one transfer, or NULL. */
static void *stage_bytes(sl_cl_queue *queue, int64_t bytes) {
    sl_cl_block *block = NULL;
    if (bytes && !sl_cl_failed(queue))
        sl_cl_pool_take(&queue->pinned, bytes, &block, &queue->status);
    return block ? block->mapped : NULL;
}

void sl_cl_upload(sl_cl_queue *queue, cl_mem to, const void *from, int64_t bytes) {
    void *staged = stage_bytes(queue, bytes);
    cl_event *event = sl_cl_next_event(queue);
    if (!staged || !event) return;
    memcpy(staged, from, (size_t)bytes);
    sl_cl_enqueued(queue,
                   sl_cl.EnqueueWriteBuffer(queue->handle, to, CL_FALSE, 0, (size_t)bytes, staged,
                                            0, NULL, event),
                   "clEnqueueWriteBuffer", "an upload");
}

const void *sl_cl_download(sl_cl_queue *queue, cl_mem from, int64_t bytes) {
    void *staged = stage_bytes(queue, bytes);
    cl_event *event = sl_cl_next_event(queue);
    if (!staged || !event) return NULL;
    sl_cl_enqueued(queue,
                   sl_cl.EnqueueReadBuffer(queue->handle, from, CL_FALSE, 0, (size_t)bytes, staged,
                                           0, NULL, event),
                   "clEnqueueReadBuffer", "a download");
    return sl_cl_failed(queue) ? NULL : staged;
}

void sl_cl_fill(sl_cl_queue *queue, cl_mem memory, unsigned char byte, int64_t bytes) {
    cl_event *event = sl_cl_next_event(queue);
    if (!event) return;
    sl_cl_enqueued(
        queue,
        sl_cl.EnqueueFillBuffer(queue->handle, memory, &byte, 1, 0, (size_t)bytes, 0, NULL, event),
        "clEnqueueFillBuffer", "a fill");
}

/* A kernel object holds its arguments, so each queue has its own. */
static sl_code set_arguments(sl_cl_queue *queue, sl_cl_kernel kernel, const void *arguments,
                             size_t size, const cl_mem buffers[], size_t buffer_count) {
    sl_status *st = &queue->status;
    cl_int error = CL_SUCCESS;
    cl_kernel *own = &queue->kernels[kernel];
    if (!*own)
        *own = sl_cl.CreateKernel(queue->stage->context->programs[kernel],
                                  sl_cl_kernel_names[kernel], &error);
    SL_TRY(sl_cl_check(error, "clCreateKernel", st));
    SL_TRY(SL_CL_CALL(st, SetKernelArg, *own, 0, size, arguments));
    for (cl_uint i = 0; i < buffer_count; i++)
        SL_TRY(SL_CL_CALL(st, SetKernelArg, *own, i + 1, sizeof(cl_mem), &buffers[i]));
    return SL_OK;
}

void sl_cl_launch(sl_cl_queue *queue, sl_cl_kernel kernel, int64_t groups, const void *arguments,
                  size_t size, const cl_mem buffers[], size_t buffer_count) {
    cl_event *event = sl_cl_next_event(queue);
    if (!event || groups == 0 ||
        set_arguments(queue, kernel, arguments, size, buffers, buffer_count) != SL_OK)
        return;
    const size_t group = (size_t)queue->stage->context->group, items = (size_t)groups * group;
    sl_cl_enqueued(queue,
                   sl_cl.EnqueueNDRangeKernel(queue->handle, queue->kernels[kernel], 1, NULL,
                                              &items, &group, 0, NULL, event),
                   "clEnqueueNDRangeKernel", sl_cl_kernel_names[kernel]);
}

int sl_cl_add_test(sl_cl_queue *queue, sl_cl_test test) {
    if (!queue->report) {
        const sl_tensor bytes = sl_tensor_shaped(SL_U8, 1, (sl_dim[]){sizeof(sl_cl_report)});
        queue->report = sl_cl_take_block(queue, &bytes);
        sl_cl_fill(queue, sl_cl_report_memory(queue), SL_CL_ALL_WELL & 0xff, sizeof(sl_cl_report));
    }
    if (!sl_cl_failed(queue) && !sl_array_push(&queue->tests, test))
        (void)sl_no_memory(&queue->status);
    return (int)queue->tests.count - 1;
}
