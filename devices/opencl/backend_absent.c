/* Stands in for the back end in a build without it. */
#include "devices/backend.h"

static sl_code list(sl_device_list *found, sl_status *st) {
    (void)found;
    return sl_fail(st, SL_UNSUPPORTED,
                   "this sluice was built without OpenCL; install ocl-icd-opencl-dev and "
                   "libclblast-dev, and build it again with -Dopencl=enabled");
}

const sl_backend sl_backend_opencl = {.name = "opencl", .list = list};
