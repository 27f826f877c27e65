/* Stands before OpenVINO's C library, which it is linked to and which supplies all other functions.
 *
 * It adds a device, NPU, that runs on the CPU and refuses open shapes as a real one does. A call
 * fails while the folder MOCK_FAULTS has a file of its name. MOCK_VERSION replaces the version.
 * Models that come and go are told on standard error. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <dlfcn.h>
#include <limits.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define REAL(function) ((__typeof__(&(function)))dlsym(RTLD_NEXT, #function))

enum { GENERAL_ERROR = -1, MOST_TEXTS = 16 };

typedef struct {
    const char *build, *description;
} version;

typedef struct {
    const char *const *names;
    size_t count;
} devices;

bool ov_model_is_dynamic(const void *model);

static _Thread_local const char *complaint;

static bool is_broken(const char *function) {
    const char *folder = getenv("MOCK_FAULTS");
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder ? folder : "", function);
    if (!folder || access(path, F_OK) != 0) return false;
    complaint = "Exception from src/somewhere.cpp:1:\nthe device is on fire\n";
    return true;
}

/* A message of ours is static; see ov_free. */
static _Thread_local const char *lent;

const char *ov_get_last_err_msg(void) {
    lent = complaint;
    complaint = NULL;
    return lent ? lent : REAL(ov_get_last_err_msg)();
}

void ov_free(const char *text) {
    if (text != lent) REAL(ov_free)(text);
}

int ov_get_openvino_version(version *out_version) {
    const int status = REAL(ov_get_openvino_version)(out_version);
    const char *pretended = getenv("MOCK_VERSION");
    if (status == 0 && pretended) /* the real one, with its hash, is longer */
        snprintf((char *)out_version->build, strlen(out_version->build) + 1, "%s", pretended);
    return status;
}

int ov_core_get_available_devices(const void *core, devices *out_devices) {
    static const char *const names[] = {"CPU", "NPU"};
    (void)core;
    *out_devices = (devices){names, 2};
    return is_broken(__func__) ? GENERAL_ERROR : 0;
}

void ov_available_devices_free(devices *list) { *list = (devices){0}; }

int ov_core_get_property(const void *core, const char *device, const char *key, char **out_value) {
    (void)device;
    return REAL(ov_core_get_property)(core, "CPU", key, out_value);
}

int ov_core_compile_model(const void *core, const void *model, const char *device, size_t count,
                          void **out_compiled, ...) {
    /* Without a hint, some CPUs would compute in bfloat16. */
    const char *t[MOST_TEXTS] = {"INFERENCE_PRECISION_HINT", "f32"};
    const bool npu = strcmp(device, "NPU") == 0;
    size_t filled = npu ? 2 : 0;
    va_list texts;
    va_start(texts, out_compiled);
    for (size_t i = 0; i < count && filled < MOST_TEXTS; i++)
        t[filled++] = va_arg(texts, const char *);
    va_end(texts);
    if (is_broken(__func__)) return GENERAL_ERROR;
    if (npu && ov_model_is_dynamic(model)) {
        complaint = "the NPU takes only static shapes";
        return GENERAL_ERROR;
    }
    fputs("mock: compiled\n", stderr);
    return REAL(ov_core_compile_model)(core, model, "CPU", filled, out_compiled, t[0], t[1], t[2],
                                       t[3], t[4], t[5], t[6], t[7], t[8], t[9], t[10], t[11],
                                       t[12], t[13], t[14], t[15]);
}

void ov_compiled_model_free(void *compiled) {
    fputs("mock: freed\n", stderr);
    REAL(ov_compiled_model_free)(compiled);
}

int ov_compiled_model_create_infer_request(const void *compiled, void **out_request) {
    if (is_broken(__func__)) return GENERAL_ERROR;
    return REAL(ov_compiled_model_create_infer_request)(compiled, out_request);
}

int ov_infer_request_set_input_tensor_by_index(void *request, size_t index, const void *tensor) {
    if (is_broken(__func__)) return GENERAL_ERROR;
    return REAL(ov_infer_request_set_input_tensor_by_index)(request, index, tensor);
}

int ov_infer_request_start_async(void *request) {
    return is_broken(__func__) ? GENERAL_ERROR : REAL(ov_infer_request_start_async)(request);
}

/* This is where a run that has failed on the device tells so. */
int ov_infer_request_wait(void *request) {
    const int status = REAL(ov_infer_request_wait)(request);
    return is_broken(__func__) ? GENERAL_ERROR : status;
}
