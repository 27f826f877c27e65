/* What differs between OpenVINO's releases and devices, and no property tells, is tried out. */
#include <string.h>

#include "devices/openvino/device.h"
#include "devices/openvino/term.h"
#include "engine/alloc.h"

enum { COUNT = 1024 };

/* Runs a graph with one input and one output, both of this type and shape. */
static bool run(const sl_ov_device *device, sl_draft *g, const sl_tensor *x, void *out_y) {
    sl_status st;
    sl_tags inputs = {0};
    sl_tensor y = *x;
    y.data = out_y;
    ov_compiled *compiled = NULL;
    ov_request *request = NULL;
    const bool ran = sl_ov_compile(device, g, 1, 1, &compiled, &inputs, &st) == SL_OK &&
                     sl_ov.compiled_model_create_infer_request(compiled, &request) == 0 &&
                     sl_ov_bind(request, false, 0, x, &st) == SL_OK &&
                     sl_ov_bind(request, true, 0, &y, &st) == SL_OK &&
                     sl_ov.infer_request_infer(request) == 0;
    if (request) sl_ov.infer_request_free(request);
    if (compiled) sl_ov.compiled_model_free(compiled);
    sl_free(inputs.items);
    sl_draft_deinit(g);
    return ran;
}

static bool reads_by_address(const sl_ov_device *device) {
    float numbers[COUNT], sums[COUNT];
    for (int i = 0; i < COUNT; i++) numbers[i] = (float)i;
    const sl_tensor x = {.dtype = SL_F32, .rank = 1, .shape = {COUNT}, .data = numbers};
    sl_draft g = {.by_address = true};
    sl_ov_output(&g, sl_ov_add(&g, sl_ov_input(&g, NULL, &x, 0), sl_ov_constant(&g, &x, true)), 1);
    bool right = run(device, &g, &x, sums);
    for (int i = 0; right && i < COUNT; i++) right = sums[i] == 2 * numbers[i];
    return right;
}

/* max(x, x + 1) * x - x in int64 takes every int32 operation that the bridges rely on. */
static bool computes_integers(const sl_ov_device *device) {
    uint64_t numbers[COUNT], results[COUNT];
    for (int i = 0; i < COUNT; i++) numbers[i] = (uint64_t)i * UINT64_C(0x9e3779b97f4a7c15);
    const sl_tensor type = {.dtype = SL_I64, .rank = 1, .shape = {COUNT}, .data = numbers};
    sl_draft g = {0};
    const sl_ov_term x = sl_ov_input(&g, NULL, &type, 0);
    const sl_ov_term next = sl_ov_max(&g, sl_ov_add(&g, x, sl_ov_number(&g, SL_I64, 1)), x);
    sl_ov_output(&g, sl_ov_sub(&g, sl_ov_mul(&g, next, x), x), 1);
    bool right = run(device, &g, &type, results);
    for (int i = 0; right && i < COUNT; i++) right = results[i] == numbers[i] * numbers[i];
    return right;
}

void sl_ov_probe(sl_ov_device *device) {
    device->by_address = reads_by_address(device);
    device->exact_integers = device->has_f32 && computes_integers(device);
}
