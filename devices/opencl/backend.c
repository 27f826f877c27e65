/* Finds the devices of all platforms, and opens them. */
#include "devices/backend.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "devices/opencl/bridge.h"
#include "devices/opencl/replica.h"
#include "devices/opencl/watch.h"

enum { MOST_PLATFORMS = 16, MOST_DEVICES = 64 };

/* The side of a work-group's tile, where the device's limits allow it. */
enum { GPU_SIDE = 16, CPU_SIDE = 8 };

static const sl_bridge *const bridges[] = {sl_cl_elementwise_bridges,
                                           sl_cl_move_bridges,
                                           sl_cl_pick_bridges,
                                           sl_cl_product_bridges,
                                           sl_cl_line_bridges,
                                           sl_cl_encoder_bridges,
                                           NULL};

typedef struct {
    cl_device_id ids[MOST_DEVICES];
    cl_uint count;
} roster;

/* PoCL's threads inherit the affinity, but it would start one for each core of the machine. */
static void limit_pocl_threads(void) {
    cpu_set_t cores;
    if (sched_getaffinity(0, sizeof cores, &cores) != 0) return;
    if (CPU_COUNT(&cores) >= sysconf(_SC_NPROCESSORS_ONLN)) return;
    sl_text count = {""};
    sl_text_append(&count, "%d", CPU_COUNT(&cores));
    setenv("POCL_MAX_PTHREAD_COUNT", count.text, 0);
}

static void ask_platforms(roster *found) {
    cl_platform_id platforms[MOST_PLATFORMS];
    cl_uint count = 0;
    if (sl_cl.GetPlatformIDs(MOST_PLATFORMS, platforms, &count) != CL_SUCCESS) return;
    for (cl_uint i = 0; i < SL_MIN(count, MOST_PLATFORMS) && found->count < MOST_DEVICES; i++) {
        cl_uint room = MOST_DEVICES - found->count, more = 0;
        if (sl_cl.GetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, room, found->ids + found->count,
                               &more) == CL_SUCCESS)
            found->count += SL_MIN(more, room);
    }
}

static sl_code find_devices(roster *out_found, sl_status *st) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    out_found->count = 0;
    SL_TRY(sl_cl_load(st));
    pthread_once(&once, limit_pocl_threads);
    const sigset_t before = sl_cl_block_signals();
    ask_platforms(out_found);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (out_found->count) return SL_OK;
    const char *vendors = getenv("OCL_ICD_VENDORS");
    return sl_fail(st, SL_NOT_FOUND,
                   "no OpenCL platform in %.160s has a device; install your GPU's OpenCL driver, "
                   "or pocl-opencl-icd to use the CPU",
                   vendors && *vendors ? vendors : "/etc/OpenCL/vendors");
}

/* 0 where the driver does not say. Every such property fits, on a little-endian host. */
static uint64_t number_of(cl_device_id id, cl_device_info property) {
    uint64_t number = 0;
    sl_cl.GetDeviceInfo(id, property, sizeof number, &number, NULL);
    return number;
}

static void describe(cl_device_id id, cl_uint index, sl_device_info *out_info) {
    char model[1024] = "", version[1024] = "", maker[1024] = "";
    cl_platform_id platform = NULL;
    sl_cl.GetDeviceInfo(id, CL_DEVICE_NAME, sizeof model, model, NULL);
    sl_cl.GetDeviceInfo(id, CL_DRIVER_VERSION, sizeof version, version, NULL);
    sl_cl.GetDeviceInfo(id, CL_DEVICE_PLATFORM, sizeof(cl_platform_id), &platform, NULL);
    sl_cl.GetPlatformInfo(platform, CL_PLATFORM_NAME, sizeof maker, maker, NULL);
    const cl_device_type type = number_of(id, CL_DEVICE_TYPE);
    *out_info =
        (sl_device_info){.hardware = type & CL_DEVICE_TYPE_CPU           ? SL_HARDWARE_CPU
                                     : type & CL_DEVICE_TYPE_GPU         ? SL_HARDWARE_GPU
                                     : type & CL_DEVICE_TYPE_ACCELERATOR ? SL_HARDWARE_ACCELERATOR
                                                                         : SL_HARDWARE_UNKNOWN};
    sl_text_append(&out_info->name, "opencl:%u", index);
    sl_text_append(&out_info->model, "%s", model);
    sl_text_append(&out_info->driver, "%s %s", maker, version);
}

static sl_code list(sl_device_list *devices, sl_status *st) {
    roster found;
    SL_TRY(find_devices(&found, st));
    for (cl_uint i = 0; i < found.count; i++) {
        sl_device_info info;
        describe(found.ids[i], i, &info);
        if (!sl_array_push(devices, info)) return sl_no_memory(st);
    }
    return SL_OK;
}

/* Attention needs the most: two tiles of tokens, and two of scores. */
static uint64_t local_bytes(uint64_t side) {
    return 2 * side * (side * SL_CL_HELD_COLUMNS + 4 + side + 1) * sizeof(float);
}

static void read_limits(sl_cl_context *self) {
    size_t along[16] = {0};
    sl_cl.GetDeviceInfo(self->id, CL_DEVICE_MAX_WORK_ITEM_SIZES, sizeof along, along, NULL);
    const uint64_t items = SL_MIN(number_of(self->id, CL_DEVICE_MAX_WORK_GROUP_SIZE), along[0]);
    const uint64_t room = number_of(self->id, CL_DEVICE_LOCAL_MEM_SIZE);
    uint64_t side = self->is_cpu ? CPU_SIDE : GPU_SIDE;
    while (side > 1 && (side * side > items || local_bytes(side) > room)) side /= 2;
    self->takes_blas = items >= (uint64_t)GPU_SIDE * GPU_SIDE;
    self->side = (int)side;
    self->group = self->side * self->side;
    self->vector_floats = (int)number_of(self->id, CL_DEVICE_PREFERRED_VECTOR_WIDTH_FLOAT);
    self->largest_buffer = (int64_t)number_of(self->id, CL_DEVICE_MAX_MEM_ALLOC_SIZE);
    self->rounds_division =
        number_of(self->id, CL_DEVICE_SINGLE_FP_CONFIG) & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT;
}

/* A GPU uploads, computes and downloads at once, and needs large batches to fill it. A CPU does all
 * three on the same cores, so a second stream only hides the time between batches. */
static sl_device interface_of(sl_cl_context *self) {
    return (sl_device){.name = self->name.text,
                       .bridges = bridges,
                       .types = SL_CL_TYPES,
                       .context = self,
                       .streams = self->is_cpu ? 2 : 3,
                       .batch_tokens = self->is_cpu ? 1024 : 8192,
                       .build = sl_cl_stage_build,
                       .destroy = sl_cl_stage_destroy,
                       .arena_bytes = sl_cl_stage_arena_bytes,
                       .replica_create = sl_cl_replica_create,
                       .replica_destroy = sl_cl_replica_destroy,
                       .submit = sl_cl_submit};
}

static sl_code start(sl_cl_context *self, sl_status *st) {
    cl_int error = CL_SUCCESS;
    const sigset_t before = sl_cl_block_signals();
    self->handle = sl_cl.CreateContext(NULL, 1, &self->id, NULL, NULL, &error);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    SL_TRY(sl_cl_check(error, "clCreateContext", st));
    if (sl_cl_watch_create(&self->watch, st) == SL_OK) return SL_OK;
    sl_cl.ReleaseContext(self->handle);
    return st->code;
}

static sl_code open_device(const sl_device_info *info, const sl_device **out_device,
                           sl_status *st) {
    static sl_cl_context contexts[MOST_DEVICES];
    roster found;
    SL_TRY(find_devices(&found, st));
    const unsigned long index = strtoul(strchr(info->name.text, ':') + 1, NULL, 10);
    if (index >= found.count) return sl_fail(st, SL_NOT_FOUND, "it is no longer there");
    sl_cl_context *self = &contexts[index];
    *self = (sl_cl_context){.name = info->name,
                            .model = info->model,
                            .driver = info->driver,
                            .id = found.ids[index],
                            .is_cpu = info->hardware == SL_HARDWARE_CPU,
                            .compiling = PTHREAD_MUTEX_INITIALIZER};
    read_limits(self);
    SL_TRY(start(self, st));
    self->device = interface_of(self);
    *out_device = &self->device;
    return SL_OK;
}

const sl_backend sl_backend_opencl = {
    .name = "opencl", .bridges = bridges, .list = list, .open = open_device};
