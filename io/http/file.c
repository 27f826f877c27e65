/* POST /infer and /infer/M, whose body is one file: a row of a `bytes` input. */
#include <string.h>

#include "io/http/route.h"

/* The index of the only input that is required, if it holds one file per row; else -1. */
static int file_input(const sl_graph *graph) {
    int found = -1;
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const sl_tensor *type = &graph->inputs.items[i].value->tensor;
        if (graph->inputs.items[i].optional) continue;
        if (found >= 0 || type->dtype != SL_BYTES || type->rank != 1) return -1;
        found = (int)i;
    }
    return found;
}

static sl_code choose(sl_http_call *call) {
    sl_plan *plan;
    if (call->name.size) {
        SL_TRY(sl_call_find_plan(call, call->name, &plan));
    } else {
        for (size_t i = 0; (plan = call->service->plan(call->service, i)); i++)
            if (file_input(plan->graph) >= 0) break;
    }
    if (!plan || file_input(plan->graph) < 0)
        return sl_call_fail(call, SL_INVALID_INPUT,
                            "this route needs a pipeline whose only input is bytes of the shape "
                            "[rows]; others answer at /v2/models/NAME/infer");
    call->plan = plan;
    return SL_OK;
}

static sl_code build(sl_http_call *call) {
    sl_tensor file = sl_tensor_shaped(SL_BYTES, 1, &(sl_dim){1});
    sl_tensor_attach(&file, &call->binary);
    return sl_tensor_clone(&file, &call->request->inputs[file_input(call->plan->graph)],
                           &call->failure);
}

/* As a row of `sluice run`: an output that has the one row is written without that axis. */
static sl_code write_reply(sl_http_call *call) {
    const sl_graph *graph = call->plan->graph;
    sl_page_word(&call->reply, "{");
    for (size_t i = 0; i < sl_terminals_shown(graph->outputs.items, graph->outputs.count); i++) {
        const sl_tensor *type = &graph->outputs.items[i].value->tensor;
        if (i > 0) sl_page_word(&call->reply, ",");
        sl_page_json_text(&call->reply, graph->outputs.items[i].name);
        sl_page_word(&call->reply, ":");
        sl_page_json_tensor(&call->reply, &call->outputs[i],
                            type->rank > 0 && type->shape[0] == graph->rows, 0);
    }
    sl_page_word(&call->reply, "}\n");
    return SL_OK;
}

const sl_route sl_route_file = {&sl_dialect_oip, SL_ROUTE_POST | SL_ROUTE_BODY | SL_ROUTE_FILE,
                                .choose = choose, .build = build, .write = write_reply};
