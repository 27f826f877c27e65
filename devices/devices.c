#include "devices/devices.h"

#include <string.h>

static const sl_device *const devices[] = {&sl_device_cpu};

sl_code sl_device_find(const char *name, const sl_device **out_device, sl_status *st) {
    sl_text known = {""};
    for (size_t i = 0; i < SL_COUNT_OF(devices); i++) {
        *out_device = devices[i];
        if (strcmp(devices[i]->name, name) == 0) return SL_OK;
        sl_text_append(&known, "%s%s", i ? ", " : "", devices[i]->name);
    }
    return sl_fail(st, SL_INVALID_INPUT, "there is no device '%.60s'; this build has: %s", name,
                   known.text);
}
