/* The Open Inference Protocol's descriptions of the server and its models. */
#include "io/http/oip/models.h"

#include <string.h>

#include "io/http/oip/tensor.h"
#include "io/rpc/object.h"

sl_code sl_oip_find_model(sl_http_call *call, sl_plan **out_plan) {
    static const char marker[] = "/versions/";
    sl_string name = call->name, version = {"1", 1};
    const char *found = memmem(name.data + 1, name.size - 1, marker, sizeof marker - 1);
    if (found) {
        name.size = (size_t)(found - name.data);
        version = (sl_string){found + sizeof marker - 1,
                              call->name.size - name.size - (sizeof marker - 1)};
    }
    if (sl_string_is(version, "1")) return sl_call_find_plan(call, name, out_plan);
    return sl_call_fail(call, SL_NOT_FOUND, "there is no version %s; every model is version '1'",
                        sl_quoted(version).text);
}

static sl_code write_server(sl_http_call *call) {
    sl_page_word(
        &call->reply,
        "{\"name\":\"sluice\",\"version\":\"" SL_VERSION
        "\",\"extensions\":[\"binary_tensor_data\",\"model_configuration\",\"sequence\"]}");
    return SL_OK;
}

static sl_code write_ready(sl_http_call *call) {
    sl_plan *plan;
    SL_TRY(sl_oip_find_model(call, &plan));
    return call->ready ? SL_OK : sl_call_fail(call, SL_UNAVAILABLE, "the server is shutting down");
}

/* A model's configuration spells the same facts otherwise than its metadata. */
static void write_terminals(sl_page *page, const sl_graph *graph, bool inputs, bool as_config) {
    const sl_terminal *terminals = inputs ? graph->inputs.items : graph->outputs.items;
    size_t count =
        sl_terminals_shown(terminals, inputs ? graph->inputs.count : graph->outputs.count);
    sl_page_print(page, ",\"%s%s\":[", inputs ? "input" : "output", as_config ? "" : "s");
    for (size_t i = 0; i < count; i++) {
        const sl_tensor *type = &terminals[i].value->tensor;
        const char *name = sl_oip_type_name(type->dtype);
        sl_page_word(page, i ? ",{\"name\":" : "{\"name\":");
        sl_page_json_text(page, terminals[i].name);
        if (as_config)
            sl_page_print(page, ",\"data_type\":\"TYPE_%s\",\"dims\":",
                          sl_dtype_in(type->dtype, SL_TEXTS) ? "STRING" : name);
        else
            sl_page_print(page, ",\"datatype\":\"%s\",\"shape\":", name);
        sl_oip_write_shape(page, graph->symbols, type);
        sl_page_word(page, as_config && terminals[i].optional ? ",\"optional\":true}" : "}");
    }
    sl_page_word(page, "]");
}

static sl_code describe(sl_http_call *call, bool as_config) {
    sl_plan *plan;
    sl_page *page = &call->reply;
    SL_TRY(sl_oip_find_model(call, &plan));
    sl_page_word(page, "{\"name\":");
    sl_page_json_text(page, plan->graph->name);
    sl_page_word(page, ",\"platform\":\"sluice\"");
    sl_page_word(page, as_config ? ",\"backend\":\"sluice\",\"max_batch_size\":0"
                                 : ",\"versions\":[\"1\"]");
    if (as_config && plan->memory_count > 0) sl_page_word(page, ",\"sequence_batching\":{}");
    write_terminals(page, plan->graph, true, as_config);
    write_terminals(page, plan->graph, false, as_config);
    sl_page_word(page, "}");
    return SL_OK;
}

static sl_code write_model(sl_http_call *call) { return describe(call, false); }
static sl_code write_config(sl_http_call *call) { return describe(call, true); }

static sl_code write_index(sl_http_call *call) {
    const sl_plan *plan;
    for (size_t i = 0; (plan = call->service->plan(call->service, i)); i++) {
        sl_page_word(&call->reply, i ? ",{\"name\":" : "[{\"name\":");
        sl_page_json_text(&call->reply, plan->graph->name);
        sl_page_print(&call->reply, ",\"version\":\"1\",\"state\":\"%s\"}",
                      call->ready ? "READY" : "UNLOADING");
    }
    sl_page_word(&call->reply, "]");
    return SL_OK;
}

const sl_route sl_route_oip_server = {&sl_dialect_oip, .write = write_server};
const sl_route sl_route_oip_model_ready = {&sl_dialect_oip, .write = write_ready};
const sl_route sl_route_oip_model = {&sl_dialect_oip, .write = write_model};
const sl_route sl_route_oip_config = {&sl_dialect_oip, .write = write_config};
const sl_route sl_route_oip_index = {&sl_dialect_oip, SL_ROUTE_POST, .write = write_index};
