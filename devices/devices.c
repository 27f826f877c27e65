#include "devices/devices.h"

#include <pthread.h>
#include <string.h>
#include <strings.h>

#include "devices/failover.h"
#include "engine/alloc.h"

const sl_backend *const sl_backends[] = {
    &sl_backend_opencl,
    &sl_backend_openvino,
    NULL,
};

enum { MOST_OPEN = 64 };

static pthread_mutex_t opening = PTHREAD_MUTEX_INITIALIZER;
static sl_guarded_device opened[MOST_OPEN];
static size_t opened_count;

static const sl_backend *backend_of(const char *name) {
    const size_t length = strcspn(name, ":");
    for (const sl_backend *const *backend = sl_backends; *backend; backend++)
        if (strlen((*backend)->name) == length && !strncasecmp(name, (*backend)->name, length))
            return *backend;
    return NULL;
}

/* A bare back end means its first device that is not a CPU, or else its first. One of several of a
 * kind, such as openvino:GPU.0, also answers to the name of the kind. */
static const sl_device_info *choose(const sl_device_list *list, const char *name) {
    const size_t length = strlen(name);
    const bool bare = !strchr(name, ':');
    SL_EACH (info, *list) {
        if (bare ? info->hardware != SL_HARDWARE_CPU
                 : !strncasecmp(info->name.text, name, length) &&
                       strchr(".", info->name.text[length]))
            return info;
    }
    return bare && strcasecmp(name, "xpu") != 0 ? list->items : NULL;
}

static sl_code open_once(const sl_backend *backend, const sl_device_info *info,
                         const sl_device **out_device, sl_status *st) {
    size_t at = 0;
    while (at < opened_count && strcmp(opened[at].device.name, info->name.text) != 0) at++;
    if (at == MOST_OPEN)
        return sl_fail(st, SL_TOO_LARGE, "at most %d devices can be used", MOST_OPEN);
    if (at == opened_count) {
        const sl_device *device;
        SL_TRY(backend->open(info, &device, st));
        sl_guarded_device_init(&opened[opened_count++], device, &sl_device_cpu);
    }
    *out_device = &opened[at].device;
    return SL_OK;
}

static sl_code report_absent(const sl_backend *backend, const sl_device_list *list, bool xpu,
                             sl_status *st) {
    sl_text found = {""};
    SL_EACH (info, *list)
        sl_text_append(&found, "%s%s (%s)", info == list->items ? "" : ", ", info->name.text,
                       sl_hardware_names[info->hardware]);
    return sl_fail(st, SL_INVALID_INPUT, "%s has %sonly %s", backend->name,
                   xpu ? "no GPU or accelerator, " : "", found.text);
}

static sl_code find_in(const sl_backend *backend, const char *name, const sl_device **out_device,
                       sl_status *st) {
    sl_device_list list = {0};
    sl_code code = backend->list(&list, st);
    const sl_device_info *info = code == SL_OK ? choose(&list, name) : NULL;
    if (code == SL_OK)
        code = info ? open_once(backend, info, out_device, st)
                    : report_absent(backend, &list, strcasecmp(name, "xpu") == 0, st);
    sl_free(list.items);
    return code;
}

static sl_code report_unknown(const char *name, sl_status *st) {
    return sl_fail(
        st, SL_INVALID_INPUT,
        "there is no device '%.60s'; expected cpu, opencl[:N], openvino:NAME, xpu or npu", name);
}

sl_code sl_device_find(const char *name, const sl_device **out_device, sl_status *st) {
    *out_device = &sl_device_cpu;
    if (strcasecmp(name, "cpu") == 0) return SL_OK;
    const char *full = strcasecmp(name, "npu") == 0 ? "openvino:NPU" : name;
    const sl_backend *backend = backend_of(strcasecmp(name, "xpu") == 0 ? "opencl" : full);
    if (!backend) return report_unknown(name, st);
    pthread_mutex_lock(&opening);
    sl_code code = find_in(backend, full, out_device, st);
    pthread_mutex_unlock(&opening);
    if (code == SL_OK) return SL_OK;
    if (code != SL_NO_MEMORY) st->code = SL_INVALID_INPUT;
    return sl_context(st, "there is no device '%.60s'", name);
}

const char *const sl_hardware_names[] = {
    [SL_HARDWARE_CPU] = "CPU",         [SL_HARDWARE_GPU] = "GPU",
    [SL_HARDWARE_NPU] = "NPU",         [SL_HARDWARE_ACCELERATOR] = "accelerator",
    [SL_HARDWARE_UNKNOWN] = "unknown",
};
