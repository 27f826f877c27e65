#include "engine/device.h"

const sl_bridge *sl_device_bridge(const sl_device *device, const sl_op *op) {
    for (const sl_bridge *const *table = device->bridges; table && *table; table++)
        for (const sl_bridge *bridge = *table; bridge->op; bridge++)
            if (bridge->op == op) return bridge;
    return NULL;
}

static bool has_typed_port(const sl_op *op) {
    for (const sl_port *port = op->inputs; port->name; port++)
        if (port->flags & SL_PORT_T) return true;
    return false;
}

static unsigned types_taken(const sl_device *device, const sl_bridge *bridge, int input) {
    const sl_port *port = sl_port_at(bridge->op->inputs, input);
    if (port->flags & SL_PORT_PARAMETER) return SL_ANY_TYPE;
    if (port->flags & SL_PORT_T || (input == 0 && !has_typed_port(bridge->op)))
        return bridge->types;
    return bridge->ids && port->types == SL_INDICES ? bridge->ids : device->types;
}

static bool takes_value(const sl_device *device, const sl_node *node, const sl_value *value,
                        unsigned types, sl_text *out_reason) {
    if (!sl_dtype_in(value->tensor.dtype, types))
        sl_text_append(out_reason, "%s has no %s in %s", device->name, node->op->name,
                       sl_dtype_name(value->tensor.dtype));
    else if (value->tensor.rank == SL_UNKNOWN_RANK)
        sl_text_append(out_reason, "only the data decides how many axes its values have");
    return !out_reason->text[0];
}

static bool takes_operands(const sl_device *device, const sl_bridge *bridge, const sl_node *node,
                           sl_text *out_reason) {
    for (int i = 0; i < node->in_count; i++) {
        const sl_value *operand = node->in[i];
        if (!operand) continue;
        if (!takes_value(device, node, operand, types_taken(device, bridge, i), out_reason))
            return false;
        const sl_port *port = sl_port_at(node->op->inputs, i);
        if (!(port->flags & SL_PORT_PARAMETER) || operand->tensor.data) continue;
        sl_text_append(out_reason, "its '%s' is not known before a request", port->name);
        return false;
    }
    return true;
}

bool sl_device_supports(const sl_device *device, const sl_node *node, sl_text *out_reason) {
    *out_reason = (sl_text){""};
    if (!device->bridges) return true;
    const sl_bridge *bridge = sl_device_bridge(device, node->op);
    if (!bridge) {
        sl_text_append(out_reason, "%s has no bridge for %s", device->name, node->op->name);
        return false;
    }
    if (!takes_operands(device, bridge, node, out_reason)) return false;
    for (int i = 0; i < node->out_count; i++)
        if (!takes_value(device, node, node->out[i], device->types, out_reason)) return false;
    const char *reason = bridge->declines ? bridge->declines(device, node) : NULL;
    if (reason) sl_text_append(out_reason, "%s", reason);
    return !reason;
}
