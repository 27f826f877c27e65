/* One of OpenVINO's devices, once it is open. It lasts as long as the process. */
#pragma once

#include "devices/backend.h"
#include "devices/openvino/draft.h"
#include "devices/openvino/errands.h"
#include "devices/openvino/library.h"

typedef struct {
    sl_device device; /* whose context this is */
    sl_device_info info;
    const char *name; /* OpenVINO's: CPU, GPU.0, NPU */
    bool static_shapes;
    bool has_f32;        /* else it computes floats in float16 */
    bool exact_integers; /* it computes int32 without going through floats */
    bool by_address;     /* see sl_draft */
    char *cache_folder;  /* for compiled models, or NULL */
    /* Slow work has a thread of its own, so that finished batches never wait behind it. */
    sl_errands compiler, finisher;
} sl_ov_device;

/* probe.c: finds out by_address and exact_integers. */
void sl_ov_probe(sl_ov_device *device);

/* compile.c. `cores` and `streams` matter where the device is the CPU; the threads that OpenVINO
 * starts inherit the caller's affinity. out_inputs is as for sl_draft_pack. */
sl_code sl_ov_compile(const sl_ov_device *device, sl_draft *g, int cores, int streams,
                      ov_compiled **out_compiled, sl_tags *out_inputs, sl_status *st);
