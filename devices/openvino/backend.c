/* The devices that OpenVINO drives: NPUs, Intel's GPUs, and the CPU. */
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "devices/cache_folder.h"
#include "devices/openvino/bridge.h"
#include "devices/openvino/buckets.h"
#include "devices/openvino/replica.h"
#include "engine/alloc.h"
#include "engine/log.h"

#define PREFIX "openvino:"

enum { ACCELERATOR_STREAMS = 4, BATCH_TOKENS = 512 };

static const sl_bridge *const bridges[] = {
    sl_ov_moves,    sl_ov_picks,  sl_ov_elementwise, sl_ov_reductions,
    sl_ov_rankings, sl_ov_layers, sl_ov_regrouping,  NULL,
};

static sl_hardware hardware_of(const char *name) {
    static const char *const kinds[] = {
        [SL_HARDWARE_CPU] = "CPU", [SL_HARDWARE_GPU] = "GPU", [SL_HARDWARE_NPU] = "NPU"};
    for (size_t kind = 0; kind < SL_COUNT_OF(kinds); kind++)
        if (strncmp(name, kinds[kind], strlen(kinds[kind])) == 0) return (sl_hardware)kind;
    return SL_HARDWARE_UNKNOWN;
}

static bool add_device(sl_device_list *found, const char *name) {
    sl_device_info info = {.hardware = hardware_of(name),
                           .model = sl_ov_property(name, "FULL_DEVICE_NAME")};
    sl_text_append(&info.name, PREFIX "%s", name);
    sl_text_append(&info.driver, "OpenVINO %s", sl_ov.version.text);
    return sl_array_push(found, info);
}

static sl_code list(sl_device_list *found, sl_status *st) {
    SL_TRY(sl_ov_load(st));
    ov_devices devices;
    SL_TRY(SL_OV_CALL(st, core_get_available_devices, sl_ov.core, &devices));
    const size_t count = devices.count;
    bool added = true;
    for (size_t i = 0; added && i < count; i++) added = add_device(found, devices.names[i]);
    sl_ov.available_devices_free(&devices);
    if (!added) return sl_no_memory(st);
    if (count > 0) return SL_OK;
    return sl_fail(st, SL_UNAVAILABLE,
                   "OpenVINO %s finds no device; its plug-ins belong beside its library",
                   sl_ov.version.text);
}

static bool is_static_forced(void) {
    const char *value = getenv("SLUICE_STATIC_SHAPES");
    return value && value[0] && strcmp(value, "0") != 0;
}

/* On the CPU, one batch waits for each that runs, so that no core idles while it is handed over. */
static int default_streams(sl_hardware hardware) {
    cpu_set_t cores;
    if (hardware != SL_HARDWARE_CPU || sched_getaffinity(0, sizeof cores, &cores) != 0)
        return ACCELERATOR_STREAMS;
    return 2 * CPU_COUNT(&cores);
}

static void describe(sl_ov_device *self, const sl_device_info *info) {
    self->info = *info;
    self->name = self->info.name.text + strlen(PREFIX);
    self->static_shapes = info->hardware == SL_HARDWARE_NPU || is_static_forced();
    self->has_f32 = info->hardware != SL_HARDWARE_NPU &&
                    strstr(sl_ov_property(self->name, "OPTIMIZATION_CAPABILITIES").text, "FP32");
    /* The CPU plug-in compiles about as fast as it would read the result. */
    if (info->hardware != SL_HARDWARE_CPU) self->cache_folder = sl_backend_cache_folder("openvino");
    self->device = (sl_device){
        .name = self->info.name.text,
        .bridges = bridges,
        .types = SL_OV_TYPES,
        .context = self,
        .streams = default_streams(info->hardware),
        .batch_tokens = BATCH_TOKENS,
        .bucket = self->static_shapes ? sl_ov_bucket : NULL,
        .build = sl_ov_stage_build,
        .destroy = sl_ov_stage_destroy,
        .arena_bytes = sl_ov_stage_arena_bytes,
        .replica_create = sl_ov_replica_create,
        .replica_destroy = sl_ov_replica_destroy,
        .submit = sl_ov_submit,
    };
}

static sl_code open_device(const sl_device_info *info, const sl_device **out_device,
                           sl_status *st) {
    sl_ov_device *self = sl_calloc(1, sizeof *self);
    if (!self) return sl_no_memory(st);
    if (sl_errands_start(&self->compiler, st) != SL_OK) {
        sl_free(self);
        return st->code;
    }
    SL_TRY(sl_errands_start(&self->finisher, st)); /* the first thread keeps `self` */
    describe(self, info);
    sl_ov_probe(self);
    if (!self->has_f32)
        sl_log(SL_LOG_INFO, "%s computes float32 values in float16", self->device.name);
    *out_device = &self->device;
    return SL_OK;
}

const sl_backend sl_backend_openvino = {"openvino", bridges, list, open_device};
