#include "devices/openvino/library.h"

#include <dlfcn.h>
#include <glob.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* The element types have had their present numbers since then. */
enum { OLDEST_YEAR = 2025, OLDEST_RELEASE = 1 };
static const int element_types[SL_DTYPE_END] = {
    [SL_BOOL] = 1, [SL_F16] = 3, [SL_F32] = 4, [SL_I8] = 7,
    [SL_I16] = 8,  [SL_I32] = 9, [SL_I64] = 9, [SL_U8] = 16,
};

#define LIBRARY "libopenvino_c.so"
#define ADVICE                                                                                     \
    "`pip install openvino` and set SLUICE_OPENVINO to the package's openvino/libs folder"

sl_ov_library sl_ov;
static sl_status loading;

#define FUNCTION(name)                                                                             \
    { "ov_" #name, &sl_ov.name }
static const struct {
    const char *name;
    void *pointer;
} functions[] = {
    FUNCTION(get_openvino_version),
    FUNCTION(version_free),
    FUNCTION(get_error_info),
    FUNCTION(get_last_err_msg),
    FUNCTION(free),
    FUNCTION(core_create),
    FUNCTION(core_get_available_devices),
    FUNCTION(available_devices_free),
    FUNCTION(core_get_property),
    FUNCTION(core_read_model_from_memory_buffer),
    FUNCTION(model_free),
    FUNCTION(core_compile_model),
    FUNCTION(compiled_model_free),
    FUNCTION(compiled_model_create_infer_request),
    FUNCTION(infer_request_set_input_tensor_by_index),
    FUNCTION(infer_request_set_output_tensor_by_index),
    FUNCTION(infer_request_set_callback),
    FUNCTION(infer_request_infer),
    FUNCTION(infer_request_start_async),
    FUNCTION(infer_request_wait),
    FUNCTION(infer_request_free),
    FUNCTION(tensor_create_from_host_ptr),
    FUNCTION(tensor_free),
};
enum { VERSION_FUNCTIONS = 2 };

/* The wheel has the library under its versioned name alone. */
static void find_in_folder(const char *folder, char path[PATH_MAX]) {
    glob_t found = {0};
    snprintf(path, PATH_MAX, "%s/" LIBRARY "*", folder);
    if (glob(path, GLOB_NOESCAPE, NULL, &found) == 0)
        snprintf(path, PATH_MAX, "%s", found.gl_pathv[found.gl_pathc - 1]);
    else
        snprintf(path, PATH_MAX, "%s/" LIBRARY, folder);
    globfree(&found);
}

static sl_code open_library(void **out_handle, sl_status *st) {
    const char *named = getenv("SLUICE_OPENVINO");
    if (named && !named[0]) named = NULL;
    char path[PATH_MAX];
    struct stat facts;
    if (named && stat(named, &facts) == 0 && S_ISDIR(facts.st_mode))
        find_in_folder(named, path);
    else
        snprintf(path, sizeof path, "%s", named ? named : LIBRARY);
    *out_handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (*out_handle) return SL_OK;
    return sl_fail(st, SL_UNAVAILABLE, "cannot load %s (%.200s); " ADVICE,
                   named ? "the library that SLUICE_OPENVINO names" : "OpenVINO's C library",
                   dlerror());
}

static sl_code find_functions(void *handle, size_t first, size_t end, sl_status *st) {
    for (size_t i = first; i < end; i++) {
        void *address = dlsym(handle, functions[i].name);
        if (!address)
            return sl_fail(st, SL_UNAVAILABLE,
                           "the library has no %s, so it is not OpenVINO's " LIBRARY "; " ADVICE,
                           functions[i].name);
        memcpy(functions[i].pointer, &address, sizeof address);
    }
    return SL_OK;
}

static sl_code check_version(sl_status *st) {
    ov_version version;
    if (sl_ov.get_openvino_version(&version) != 0)
        return sl_fail(st, SL_UNAVAILABLE, "OpenVINO does not tell its version; " ADVICE);
    sl_text_append(&sl_ov.version, "%.*s", (int)strcspn(version.build, "-"), version.build);
    sl_ov.version_free(&version);
    char *rest;
    const long year = strtol(sl_ov.version.text, &rest, 10);
    const long release = *rest ? strtol(rest + 1, NULL, 10) : 0;
    if (year > OLDEST_YEAR || (year == OLDEST_YEAR && release >= OLDEST_RELEASE)) return SL_OK;
    return sl_fail(st, SL_UNAVAILABLE, "OpenVINO %s is too old, expected %d.%d or later; " ADVICE,
                   sl_ov.version.text, OLDEST_YEAR, OLDEST_RELEASE);
}

static sl_code load(sl_status *st) {
    void *handle;
    SL_TRY(open_library(&handle, st));
    SL_TRY(find_functions(handle, 0, VERSION_FUNCTIONS, st));
    SL_TRY(check_version(st));
    SL_TRY(find_functions(handle, VERSION_FUNCTIONS, SL_COUNT_OF(functions), st));
    return SL_OV_CALL(st, core_create, &sl_ov.core);
}

static void load_once(void) { loading.code = load(&loading); }

sl_code sl_ov_load(sl_status *st) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_once);
    if (loading.code != SL_OK) *st = loading;
    return loading.code;
}

/* The lines before it name the library's source files. */
static sl_string last_line(const char *text) {
    size_t end = strlen(text);
    while (end > 0 && strchr(" \n", text[end - 1])) end--;
    const char *newline = memrchr(text, '\n', end), *first = newline ? newline + 1 : text;
    return (sl_string){first, (size_t)(text + end - first)};
}

sl_code sl_ov_check(int status, const char *function, sl_status *st) {
    if (status == 0) return SL_OK;
    const char *message = sl_ov.get_last_err_msg();
    const sl_string line = last_line(message ? message : "");
    sl_status_set(st, SL_UNAVAILABLE, "ov_%s: %s%s%.*s", function, sl_ov.get_error_info(status),
                  line.size ? ": " : "", (int)line.size, line.data);
    if (message) sl_ov.free(message);
    return SL_UNAVAILABLE;
}

sl_text sl_ov_property(const char *device, const char *key) {
    sl_text text = {""};
    char *value = NULL;
    if (sl_ov.core_get_property(sl_ov.core, device, key, &value) != 0) return text;
    sl_text_append(&text, "%s", value);
    sl_ov.free(value);
    for (size_t end = strlen(text.text); end > 0 && text.text[end - 1] == ' ';)
        text.text[--end] = 0;
    return text;
}

sl_code sl_ov_bind(ov_request *request, bool output, size_t index, const sl_tensor *tensor,
                   sl_status *st) {
    int64_t dims[SL_MAX_RANK + 1];
    memcpy(dims, tensor->shape, sizeof tensor->shape);
    dims[tensor->rank] = 2;
    const ov_shape shape = {tensor->rank + (tensor->dtype == SL_I64), dims};
    ov_tensor *view;
    SL_TRY(SL_OV_CALL(st, tensor_create_from_host_ptr, element_types[tensor->dtype], shape,
                      tensor->data, &view));
    const sl_code code =
        output ? SL_OV_CALL(st, infer_request_set_output_tensor_by_index, request, index, view)
               : SL_OV_CALL(st, infer_request_set_input_tensor_by_index, request, index, view);
    sl_ov.tensor_free(view);
    return code;
}
