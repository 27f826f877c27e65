/* Decides which nodes run on an accelerator. */
#include "fusion/edit.h"
#include "fusion/passes.h"

sl_code sl_assign_devices(sl_graph *graph, const sl_planner_settings *settings, sl_status *st) {
    SL_EACH_NODE (node, graph) {
        const sl_device *device;
        SL_TRY(settings->find_device(settings->context, node->group, &device, st));
        node->device = device->bridges ? device : NULL;
    }
    return SL_OK;
}

sl_code sl_partition(sl_graph *graph, sl_status *st) {
    SL_EACH_NODE (node, graph) {
        sl_text reason;
        if (!node->device || sl_node_is_glue(node) ||
            sl_device_supports(node->device, node, &reason))
            continue;
        node->device = NULL;
        node->declined = sl_region_format(&graph->region, "%s", reason.text);
        if (!node->declined) return sl_no_memory(st);
    }
    return SL_OK;
}
