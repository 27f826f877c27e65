/* Every device, by the name that flags and configs use. */
#pragma once

#include "engine/device.h"

extern const sl_device sl_device_cpu;

sl_code sl_device_find(const char *name, const sl_device **out_device, sl_status *st);
