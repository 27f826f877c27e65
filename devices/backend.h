/* A back end: the devices that one vendor's interface reaches. Each has a folder here and a line in
 * devices.c. Any thread may call these. */
#pragma once

#include "engine/plan.h"

typedef enum {
    SL_HARDWARE_CPU,
    SL_HARDWARE_GPU,
    SL_HARDWARE_NPU,
    SL_HARDWARE_ACCELERATOR, /* of another kind */
    SL_HARDWARE_UNKNOWN,
} sl_hardware;

typedef struct {
    sl_text name;         /* as --device takes it: opencl:0, openvino:NPU */
    sl_hardware hardware; /* what it really is, whatever drives it */
    sl_text model, driver;
} sl_device_info;

typedef SL_ARRAY(sl_device_info) sl_device_list;

typedef struct {
    const char *name;                /* what its devices' names begin with */
    const sl_bridge *const *bridges; /* as its devices have them; NULL if it is not built in */
    /* Adds its devices. Where it has none it fails, saying why and what to install. */
    sl_code (*list)(sl_device_list *list, sl_status *st);
    /* Called once for a device that was listed, and never for two at a time. The device lasts as
     * long as the process. Its `host` is left to the caller. */
    sl_code (*open)(const sl_device_info *info, const sl_device **out_device, sl_status *st);
} sl_backend;

extern const sl_backend sl_backend_opencl, sl_backend_openvino;
