/* OpenVINO's C library, which is loaded at run time: the few functions that we use, as its ABI has
 * them since 2025.1. Any thread may call them. */
#pragma once

#include "engine/tensor.h"

typedef struct ov_core ov_core;
typedef struct ov_model ov_model;
typedef struct ov_compiled ov_compiled;
typedef struct ov_request ov_request;
typedef struct ov_tensor ov_tensor;

typedef struct {
    const char *build, *description;
} ov_version;

typedef struct {
    char **names;
    size_t count;
} ov_devices;

typedef struct {
    int64_t rank;
    const int64_t *dims;
} ov_shape;

/* The library keeps a pointer to it. */
typedef struct {
    void (*call)(void *context);
    void *context;
} ov_callback;

/* Each is named as in the library, without ov_. Those that return an int give 0 for success. */
typedef struct {
    int (*get_openvino_version)(ov_version *out_version);
    void (*version_free)(ov_version *version);
    const char *(*get_error_info)(int status);
    const char *(*get_last_err_msg)(void);
    void (*free)(const char *text);
    int (*core_create)(ov_core **out_core);
    int (*core_get_available_devices)(const ov_core *core, ov_devices *out_devices);
    void (*available_devices_free)(ov_devices *devices);
    int (*core_get_property)(const ov_core *core, const char *device, const char *key,
                             char **out_value);
    int (*core_read_model_from_memory_buffer)(const ov_core *core, const char *bytes, size_t size,
                                              const ov_tensor *weights, ov_model **out_model);
    void (*model_free)(ov_model *model);
    /* Then come `count` texts: keys and their values in turn. */
    int (*core_compile_model)(const ov_core *core, const ov_model *model, const char *device,
                              size_t count, ov_compiled **out_compiled, ...);
    void (*compiled_model_free)(ov_compiled *compiled);
    int (*compiled_model_create_infer_request)(const ov_compiled *compiled,
                                               ov_request **out_request);
    int (*infer_request_set_input_tensor_by_index)(ov_request *request, size_t index,
                                                   const ov_tensor *tensor);
    int (*infer_request_set_output_tensor_by_index)(ov_request *request, size_t index,
                                                    const ov_tensor *tensor);
    int (*infer_request_set_callback)(ov_request *request, const ov_callback *callback);
    int (*infer_request_infer)(ov_request *request);
    int (*infer_request_start_async)(ov_request *request);
    int (*infer_request_wait)(ov_request *request);
    void (*infer_request_free)(ov_request *request);
    int (*tensor_create_from_host_ptr)(int type, ov_shape shape, void *data,
                                       ov_tensor **out_tensor);
    void (*tensor_free)(ov_tensor *tensor);

    ov_core *core;
    sl_text version;
} sl_ov_library;

/* Valid once sl_ov_load has succeeded, and then for the life of the process. */
extern sl_ov_library sl_ov;

/* Only the first call tries. A failure says why, and what to do. */
sl_code sl_ov_load(sl_status *st);

/* Turns a status other than 0 into SL_UNAVAILABLE, with the library's own words. */
sl_code sl_ov_check(int status, const char *function, sl_status *st);
#define SL_OV_CALL(st, function, ...) sl_ov_check(sl_ov.function(__VA_ARGS__), #function, st)

/* Empty if the device has no such property. */
sl_text sl_ov_property(const char *device, const char *key);

/* Has a request read or write a dense tensor where it lies. An int64 is two int32 to the device, on
 * one more axis. */
sl_code sl_ov_bind(ov_request *request, bool output, size_t index, const sl_tensor *tensor,
                   sl_status *st);
