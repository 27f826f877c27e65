/* Every device, by the name that flags and configs use. Any thread may call these. */
#pragma once

#include "devices/backend.h"

extern const sl_device sl_device_cpu;
extern const sl_backend *const sl_backends[]; /* ends with NULL */
extern const char *const sl_hardware_names[]; /* by sl_hardware */

/* `name` is cpu, BACKEND, BACKEND:WHICH, xpu or npu. The device lasts as long as the process. */
sl_code sl_device_find(const char *name, const sl_device **out_device, sl_status *st);
