#include "api/report_devices.h"

#include <uv.h>

#include "api/report.h"
#include "devices/devices.h"
#include "engine/alloc.h"
#include "kernels/cpu.h"

static json_t *device_json(const sl_device_info *info) {
    return json_pack("{so ss so so}", "name", sl_report_name(info->name.text), "hardware",
                     sl_hardware_names[info->hardware], "model", sl_report_name(info->model.text),
                     "driver", sl_report_name(info->driver.text));
}

static json_t *cpu_json(void) {
    sl_device_info info = {{"cpu"}, SL_HARDWARE_CPU};
    uv_cpu_info_t *cores;
    int count;
    if (uv_cpu_info(&cores, &count) == 0) {
        if (count > 0) sl_text_append(&info.model, "%s", cores->model);
        uv_free_cpu_info(cores, count);
    }
    sl_text_append(&info.driver, "Sluice's %s kernels", sl_cpu_isa_name());
    return device_json(&info);
}

static json_t *types_json(unsigned types) {
    json_t *list = json_array();
    for (sl_dtype dtype = SL_F32; dtype < SL_DTYPE_END; dtype++)
        if (sl_dtype_in(dtype, types))
            list = sl_report_append(list, json_string(sl_dtype_name(dtype)));
    return list;
}

static json_t *bridges_json(const sl_backend *backend) {
    json_t *list = json_array();
    for (const sl_bridge *const *table = backend->bridges; table && *table; table++)
        for (const sl_bridge *bridge = *table; bridge->op; bridge++)
            list = sl_report_append(list,
                                    json_pack("{ss sb sb so so ss?}", "op", bridge->op->name,
                                              "internal", bridge->op->flags & SL_OP_INTERNAL,
                                              "packed", bridge->op->flags & SL_OP_PACKED, "types",
                                              types_json(bridge->types), "ids",
                                              types_json(bridge->ids), "limits", bridge->limits));
    return list;
}

json_t *sl_report_devices(bool search) {
    json_t *devices = sl_report_append(json_array(), cpu_json()), *backends = json_array();
    for (const sl_backend *const *backend = sl_backends; *backend; backend++) {
        sl_status st;
        sl_device_list found = {0};
        bool missing = search && (*backend)->list(&found, &st) != SL_OK;
        SL_EACH (info, found) devices = sl_report_append(devices, device_json(info));
        sl_free(found.items);
        backends = sl_report_append(backends, json_pack("{ss ss? so}", "name", (*backend)->name,
                                                        "missing", missing ? st.text : NULL,
                                                        "bridges", bridges_json(*backend)));
    }
    return json_pack("{so so}", "devices", devices, "backends", backends);
}

void sl_report_write_devices(const json_t *report, FILE *out) {
    const json_t *item;
    size_t i;
    fprintf(out, "%-16s %-12s %s\n", "device", "hardware", "model (driver)");
    json_array_foreach(json_object_get(report, "devices"), i, item) {
        fprintf(out, "%-16s %-12s %s (%s)\n", sl_report_text(item, "name"),
                sl_report_text(item, "hardware"), sl_report_text(item, "model"),
                sl_report_text(item, "driver"));
    }
    json_array_foreach(json_object_get(report, "backends"), i, item) {
        if (*sl_report_text(item, "missing"))
            fprintf(out, "\nno %s: %s\n", sl_report_text(item, "name"),
                    sl_report_text(item, "missing"));
    }
}
