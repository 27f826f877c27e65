/* What the report says of the rules that were applied, and of the nodes that copy nothing. */
#include "api/report.h"
#include "engine/alloc.h"

static json_t *fusion_json(const sl_fusion *fusion) {
    json_t *nodes = json_array();
    for (size_t i = 0; i < fusion->node_count; i++)
        nodes = sl_report_append(nodes, sl_report_name(fusion->nodes[i]));
    return json_pack("{ss so so}", "rule", fusion->rule, "nodes", nodes, "into",
                     fusion->into ? sl_report_name(fusion->into) : json_null());
}

/* Sets dense[id] for each value that leaves the stage, or that a port reads without strides. */
static void mark_dense(const sl_stage *stage, bool dense[]) {
    SL_EACH (output, stage->span.outputs) dense[(*output)->id] = true;
    SL_EACH (node, stage->span.nodes) {
        for (int i = 0; i < (*node)->in_count; i++)
            if ((*node)->in[i] && !(sl_port_at((*node)->op->inputs, i)->flags & SL_PORT_STRIDED))
                dense[(*node)->in[i]->id] = true;
    }
}

static json_t *view_json(const sl_node *node, const bool dense[]) {
    if (!node->op->view) return json_null();
    for (int i = 0; i < node->out_count; i++)
        if (dense[node->out[i]->id]) return json_string("if_contiguous");
    return json_string("strided");
}

static bool add_views(json_t *stages, const sl_plan *plan, bool dense[]) {
    for (size_t s = 0; s < plan->stages.count; s++) {
        const sl_stage *stage = &plan->stages.items[s];
        json_t *nodes = json_object_get(json_array_get(stages, s), "nodes");
        mark_dense(stage, dense);
        for (size_t i = 0; i < stage->span.nodes.count; i++)
            if (json_object_set_new(json_array_get(nodes, i), "view",
                                    view_json(stage->span.nodes.items[i], dense)) != 0)
                return false;
    }
    return true;
}

bool sl_report_add_fusions(json_t *report, const sl_plan *plan) {
    json_t *list = json_array();
    SL_EACH (fusion, plan->fusions) list = sl_report_append(list, fusion_json(fusion));
    if (json_object_set_new(report, "fusions", list) != 0) return false;
    json_t *check = json_pack("{sb ss?}", "ran", plan->checked, "left_out", plan->left_out);
    if (json_object_set_new(report, "self_check", check) != 0) return false;
    bool *dense = sl_calloc(plan->graph->values.count, sizeof *dense);
    bool added = dense && add_views(json_object_get(report, "stages"), plan, dense);
    sl_free(dense);
    return added;
}
