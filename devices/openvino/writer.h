/* Writes a stage as an ONNX graph, through its nodes' bridges. */
#pragma once

#include "devices/openvino/bridge.h"
#include "devices/openvino/pass.h"

/* Inputs are tagged with their values' ids, but for the list of the measurements, in int32, and
 * SL_DRAFT_ZERO. */
enum { SL_OV_MEASUREMENTS = -1 };

typedef struct {
    const sl_node *node;
    sl_ov_measure *measure;
    int which;
} sl_ov_measurement;

typedef SL_ARRAY(sl_ov_measurement) sl_ov_measurements;
typedef SL_ARRAY(const sl_value *) sl_ov_values;

static inline const sl_ov_how *sl_ov_how_of(const sl_stage *stage, const sl_node *node) {
    return sl_device_bridge(stage->device, node->op)->how;
}
/* Whether the node's check reads that operand. */
bool sl_ov_is_checked(const sl_stage *stage, const sl_node *node, int input);

/* For the shapes that the pass has. The graph's outputs are `results`. */
sl_code sl_ov_write(const sl_ov_pass *pass, const sl_ov_values *results, sl_draft *g,
                    sl_ov_measurements *out_measurements, sl_status *st);
