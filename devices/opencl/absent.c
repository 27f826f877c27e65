/* Stands in for the back end in a build without it. */
#include "devices/backend.h"

static sl_code list(sl_device_list *found, sl_status *st) {
    (void)found;
    return sl_fail(st, SL_UNSUPPORTED, "this sluice was built without OpenCL");
}

const sl_backend sl_backend_opencl = {.name = "opencl", .list = list};
