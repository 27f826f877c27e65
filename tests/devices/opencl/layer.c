/* An OpenCL layer, which the loader puts between its callers and the real driver. It notes calls in
 * $LAYER_FOLDER/calls, and misbehaves as the word in $LAYER_FOLDER/mode says. */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const cl_icd_dispatch *real;
static int folder, calls;
static _Atomic(cl_event) doomed;

static void note(const char *what, size_t number) { dprintf(calls, "%s %zu\n", what, number); }

static bool mode_is(const char *word) {
    char text[32] = "";
    const int file = openat(folder, "mode", O_RDONLY);
    if (file < 0) return false;
    const bool same = read(file, text, sizeof text - 1) > 0 && strcmp(text, word) == 0;
    close(file);
    return same;
}

static cl_int device_info(cl_device_id device, cl_device_info name, size_t size, void *value,
                          size_t *out_size) {
    const cl_int error = real->clGetDeviceInfo(device, name, size, value, out_size);
    if (value && name == CL_DEVICE_TYPE && mode_is("gpu"))
        *(cl_device_type *)value = CL_DEVICE_TYPE_GPU;
    if (value && name == CL_DEVICE_MAX_MEM_ALLOC_SIZE && mode_is("small"))
        *(cl_ulong *)value = 1 << 20;
    if (value && name == CL_DRIVER_VERSION && mode_is("upgraded")) *(char *)value = '~';
    return error;
}

static cl_program from_source(cl_context context, cl_uint count, const char **texts,
                              const size_t *sizes, cl_int *error) {
    note("source", count);
    const char *wrong = "this is not OpenCL C";
    if (mode_is("compiler"))
        return real->clCreateProgramWithSource(context, 1, &wrong, NULL, error);
    return real->clCreateProgramWithSource(context, count, texts, sizes, error);
}

static cl_program from_binary(cl_context context, cl_uint count, const cl_device_id *devices,
                              const size_t *sizes, const unsigned char **binaries, cl_int *status,
                              cl_int *error) {
    note("binary", sizes[0]);
    if (mode_is("binaries")) return NULL;
    return real->clCreateProgramWithBinary(context, count, devices, sizes, binaries, status, error);
}

static cl_mem create_buffer(cl_context context, cl_mem_flags flags, size_t size, void *host,
                            cl_int *error) {
    note(host ? "resident" : "buffer", size);
    if (!mode_is("allocation")) return real->clCreateBuffer(context, flags, size, host, error);
    *error = CL_MEM_OBJECT_ALLOCATION_FAILURE;
    return NULL;
}

static cl_int write_buffer(cl_command_queue queue, cl_mem memory, cl_bool blocks, size_t offset,
                           size_t size, const void *from, cl_uint count, const cl_event *waits,
                           cl_event *event) {
    note(blocks ? "wait" : "upload", size);
    return real->clEnqueueWriteBuffer(queue, memory, blocks, offset, size, from, count, waits,
                                      event);
}

static void *open_when_told(void *gate) {
    while (mode_is("slow")) usleep(1000);
    real->clSetUserEventStatus(gate, CL_COMPLETE);
    real->clReleaseEvent(gate);
    return NULL;
}

/* An event for the queue's next command to wait for. It completes when the mode changes, or, for a
 * real failure, the flush ends it with an error. */
static cl_event make_gate(cl_command_queue queue, bool slow) {
    cl_context context;
    real->clGetCommandQueueInfo(queue, CL_QUEUE_CONTEXT, sizeof(cl_context), &context, NULL);
    cl_event gate = real->clCreateUserEvent(context, NULL);
    real->clRetainEvent(gate);
    if (slow) {
        pthread_t thread;
        if (pthread_create(&thread, NULL, open_when_told, gate) == 0) pthread_detach(thread);
    } else {
        real->clFinish(queue);
        doomed = gate;
    }
    return gate;
}

static cl_int read_buffer(cl_command_queue queue, cl_mem memory, cl_bool blocks, size_t offset,
                          size_t size, void *to, cl_uint count, const cl_event *waits,
                          cl_event *event) {
    note(blocks ? "wait" : "download", size);
    const bool slow = mode_is("slow");
    if (!slow && (!mode_is("download") || doomed))
        return real->clEnqueueReadBuffer(queue, memory, blocks, offset, size, to, count, waits,
                                         event);
    cl_event gate = make_gate(queue, slow);
    const cl_int error =
        real->clEnqueueReadBuffer(queue, memory, blocks, offset, size, to, 1, &gate, event);
    real->clReleaseEvent(gate);
    return error;
}

static cl_int flush(cl_command_queue queue) {
    cl_event gate = atomic_exchange(&doomed, NULL);
    if (gate) {
        real->clSetUserEventStatus(gate, CL_OUT_OF_RESOURCES);
        real->clReleaseEvent(gate);
    }
    return mode_is("flush") ? CL_OUT_OF_HOST_MEMORY : real->clFlush(queue);
}

static cl_int finish(cl_command_queue queue) {
    note("wait", 0);
    return real->clFinish(queue);
}

static cl_int wait_for(cl_uint count, const cl_event *events) {
    note("wait", count);
    return real->clWaitForEvents(count, events);
}

static void note_kernel(cl_kernel kernel) {
    char name[64] = "";
    real->clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, sizeof name, name, NULL);
    note(name, 0);
}

static cl_int launch(cl_command_queue queue, cl_kernel kernel, cl_uint axes, const size_t *offset,
                     const size_t *items, const size_t *group, cl_uint count, const cl_event *waits,
                     cl_event *event) {
    note("launch", group ? group[0] : 0);
    note_kernel(kernel);
    if (mode_is("launch")) return CL_OUT_OF_RESOURCES;
    return real->clEnqueueNDRangeKernel(queue, kernel, axes, offset, items, group, count, waits,
                                        event);
}

/* As a driver whose kernels fail, while the commands after them go on and call back. */
static cl_int event_info(cl_event event, cl_event_info name, size_t size, void *value,
                         size_t *out_size) {
    const cl_int error = real->clGetEventInfo(event, name, size, value, out_size);
    if (name != CL_EVENT_COMMAND_EXECUTION_STATUS || !mode_is("kernel")) return error;
    cl_command_type type;
    real->clGetEventInfo(event, CL_EVENT_COMMAND_TYPE, sizeof type, &type, NULL);
    if (type == CL_COMMAND_NDRANGE_KERNEL) *(cl_int *)value = CL_OUT_OF_RESOURCES;
    return error;
}

static cl_int set_callback(cl_event event, cl_int status, void (*call)(cl_event, cl_int, void *),
                           void *context) {
    note("callback", 0);
    if (mode_is("callback")) return CL_OUT_OF_HOST_MEMORY;
    return real->clSetEventCallback(event, status, call, context);
}

cl_int clGetLayerInfo(cl_layer_info name, size_t size, void *value, size_t *out_size) {
    if (name != CL_LAYER_API_VERSION) return CL_INVALID_VALUE;
    if (value && size >= sizeof(cl_layer_api_version))
        *(cl_layer_api_version *)value = CL_LAYER_API_VERSION_100;
    if (out_size) *out_size = sizeof(cl_layer_api_version);
    return CL_SUCCESS;
}

cl_int clInitLayer(cl_uint count, const cl_icd_dispatch *below, cl_uint *out_count,
                   const cl_icd_dispatch **out_table) {
    static const cl_icd_dispatch table = {
        .clGetDeviceInfo = device_info,
        .clCreateProgramWithSource = from_source,
        .clCreateProgramWithBinary = from_binary,
        .clCreateBuffer = create_buffer,
        .clEnqueueWriteBuffer = write_buffer,
        .clEnqueueReadBuffer = read_buffer,
        .clFlush = flush,
        .clFinish = finish,
        .clWaitForEvents = wait_for,
        .clEnqueueNDRangeKernel = launch,
        .clGetEventInfo = event_info,
        .clSetEventCallback = set_callback,
    };
    const char *path = getenv("LAYER_FOLDER");
    if (!path) return CL_INVALID_VALUE;
    real = below;
    folder = open(path, O_RDONLY | O_DIRECTORY);
    calls = openat(folder, "calls", O_WRONLY | O_CREAT | O_APPEND, 0600);
    *out_count = count < sizeof table / sizeof(void *) ? count : sizeof table / sizeof(void *);
    *out_table = &table;
    return CL_SUCCESS;
}
