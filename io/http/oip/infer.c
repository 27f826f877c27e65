/* POST /v2/models/M/infer */
#include <inttypes.h>
#include <string.h>

#include "io/http/fields.h"
#include "io/http/oip/models.h"
#include "io/http/oip/tensor.h"
#include "io/rpc/object.h"

/* About thirty years: as good as none, and safe to add to a clock. */
static const int64_t longest_timeout_us = INT64_C(1000000000000000);

typedef struct {
    size_t index;
    bool binary;
} wish;

typedef struct {
    sl_string id;
    wish *outputs; /* in the order asked for */
    size_t output_count;
} notes;

/* The id 0 and the empty one mean no sequence. */
static sl_code read_sequence_id(sl_http_call *call, sl_string *out_key) {
    const json_t *id = sl_field_get(sl_field_get(call->json, "parameters"), "sequence_id");
    *out_key = sl_string_of(id);
    if (json_integer_value(id) > 0) {
        const char *digits =
            sl_region_format(&call->region, "%" JSON_INTEGER_FORMAT, json_integer_value(id));
        if (!digits) return sl_no_memory(&call->failure);
        *out_key = (sl_string){digits, strlen(digits)};
    }
    if (!id || (json_is_integer(id) ? json_integer_value(id) >= 0
                                    : json_is_string(id) && out_key->size <= SL_MAX_STREAM_KEY))
        return SL_OK;
    return sl_field_refuse(call, "sequence_id",
                           "an integer from 0 up, or a string of up to 256 bytes", id);
}

/* After a reload, a sequence stays on the plan that it began on. */
static sl_code choose(sl_http_call *call) {
    sl_service *service = call->service;
    sl_string key;
    SL_TRY(sl_oip_find_model(call, &call->plan));
    if (!service->has_old_plans ||
        json_is_true(sl_field_get(sl_field_get(call->json, "parameters"), "sequence_start")))
        return SL_OK;
    SL_TRY(read_sequence_id(call, &key));
    const char *name = call->plan->graph->name;
    return sl_service_route(service, call->streams, (sl_string){name, strlen(name)}, key,
                            &call->plan, &call->failure);
}

static sl_code keep(sl_http_call *call, sl_string *text) {
    if (!text->data) return SL_OK;
    text->data = sl_region_copy(&call->region, text->data, text->size);
    return text->data ? SL_OK : sl_no_memory(&call->failure);
}

static sl_code read_sequence(sl_http_call *call, const json_t *parameters) {
    sl_request *request = call->request;
    sl_string key;
    SL_TRY(read_sequence_id(call, &key));
    SL_TRY(sl_field_flag(call, parameters, "sequence_start", &request->begins));
    SL_TRY(sl_field_flag(call, parameters, "sequence_end", &request->ends));
    if (key.size == 0) return SL_OK;
    SL_TRY(keep(call, &key));
    request->stream = key;
    request->client = call->streams;
    request->continues = !request->begins;
    return SL_OK;
}

static sl_code read_name(sl_http_call *call, const char *list, const json_t *entry,
                         sl_string *out_name) {
    const json_t *name = sl_field_get(entry, "name");
    *out_name = sl_string_of(name);
    if (!json_is_object(entry)) return sl_field_refuse(call, list, "objects in the list", entry);
    return json_is_string(name) ? SL_OK : sl_field_refuse(call, "name", "a string", name);
}

static sl_code read_inputs(sl_http_call *call) {
    sl_request *request = call->request;
    const json_t *inputs = sl_field_get(call->json, "inputs");
    if (!json_is_array(inputs)) return sl_field_refuse(call, "inputs", "a list of tensors", inputs);
    for (size_t i = 0, index; i < json_array_size(inputs); i++) {
        const json_t *entry = json_array_get(inputs, i);
        sl_string name;
        SL_TRY(read_name(call, "inputs", entry, &name));
        SL_TRY(sl_request_find_input(request, name, &index, &call->failure));
        const sl_terminal *input = &request->plan->graph->inputs.items[index];
        if (request->inputs[index].dtype != SL_NONE)
            return sl_call_fail(call, SL_INVALID_INPUT, "input '%s' is given twice", input->name);
        if (sl_oip_read_tensor(call, entry, input, &request->inputs[index]) != SL_OK)
            return sl_context(&call->failure, "input '%s'", input->name);
    }
    if (call->binary.size == 0) return SL_OK;
    return sl_call_fail(call, SL_INVALID_INPUT,
                        "the body has %zu bytes more than the inputs' 'binary_data_size' add up to",
                        call->binary.size);
}

static sl_code read_wish(sl_http_call *call, const json_t *entry, wish *out_wish) {
    sl_string name;
    const json_t *parameters;
    SL_TRY(read_name(call, "outputs", entry, &name));
    SL_TRY(sl_request_find_output(call->request, name, &out_wish->index, &call->failure));
    if (call->request->wanted[out_wish->index])
        return sl_call_fail(call, SL_INVALID_INPUT, "output %s is given twice",
                            sl_quoted(name).text);
    SL_TRY(sl_field_object(call, entry, "parameters", &parameters));
    SL_TRY(sl_oip_check_parameters(call, parameters));
    return sl_field_flag(call, parameters, "binary_data", &out_wish->binary);
}

static sl_code read_outputs(sl_http_call *call, bool binary) {
    notes *n = call->notes;
    const sl_graph *graph = call->plan->graph;
    const json_t *listed = sl_field_get(call->json, "outputs");
    if (listed && !json_is_array(listed)) return sl_field_refuse(call, "outputs", "a list", listed);
    size_t shown = sl_terminals_shown(graph->outputs.items, graph->outputs.count),
           named = json_array_size(listed);
    n->outputs = sl_region_alloc(&call->region, shown, sizeof(wish));
    if (!n->outputs) return sl_no_memory(&call->failure);
    memset(call->request->wanted, 0, shown * sizeof(bool));
    call->packs = true;
    for (size_t i = 0; i < (named ? named : shown); i++) {
        wish asked = {i, binary};
        if (named) SL_TRY(read_wish(call, json_array_get(listed, i), &asked));
        call->request->wanted[asked.index] = true;
        call->packs &= asked.binary;
        n->outputs[n->output_count++] = asked;
    }
    return SL_OK;
}

static sl_code build(sl_http_call *call) {
    const json_t *parameters;
    int64_t timeout_us = 0;
    bool binary = false;
    SL_TRY(sl_field_object(call, call->json, "parameters", &parameters));
    SL_TRY(read_sequence(call, parameters));
    SL_TRY(sl_field_integer(call, parameters, "timeout", 0, &timeout_us));
    call->request->timeout_ns = SL_MIN(timeout_us, longest_timeout_us) * 1000;
    SL_TRY(sl_field_flag(call, parameters, "binary_data_output", &binary));
    SL_TRY(sl_field_string(call, call->json, "id", &((notes *)call->notes)->id));
    SL_TRY(keep(call, &((notes *)call->notes)->id));
    SL_TRY(read_outputs(call, binary));
    return read_inputs(call);
}

static sl_code write_output(sl_http_call *call, wish asked) {
    sl_page *page = &call->reply;
    const sl_tensor *tensor = &call->outputs[asked.index];
    const char *name = call->plan->graph->outputs.items[asked.index].name;
    sl_page_word(page, "{\"name\":");
    sl_page_json_text(page, name);
    sl_page_word(page, ",\"datatype\":\"");
    sl_page_word(page, sl_oip_type_name(tensor->dtype));
    sl_page_word(page, "\",\"shape\":");
    sl_oip_write_shape(page, NULL, tensor);
    if (asked.binary) {
        sl_page_print(page, ",\"parameters\":{\"binary_data_size\":%" PRId64 "}",
                      sl_oip_binary_size(tensor));
    } else {
        sl_page_word(page, ",\"data\":");
        if (sl_oip_write_json_data(call, tensor) != SL_OK)
            return sl_context(&call->failure, "output '%s'", name);
    }
    sl_page_word(page, "}");
    return SL_OK;
}

static sl_code write_reply(sl_http_call *call) {
    const notes *n = call->notes;
    sl_page *page = &call->reply;
    sl_page_word(page, "{\"model_name\":");
    sl_page_json_text(page, call->plan->graph->name);
    if (n->id.data) {
        sl_page_word(page, ",\"id\":");
        sl_page_json_string(page, n->id);
    }
    sl_page_word(page, ",\"model_version\":\"1\",\"outputs\":[");
    for (size_t i = 0; i < n->output_count; i++) {
        if (i > 0) sl_page_word(page, ",");
        SL_TRY(write_output(call, n->outputs[i]));
    }
    sl_page_word(page, "]}");
    size_t json_bytes = page->bytes.count;
    for (size_t i = 0; i < n->output_count; i++) {
        if (!n->outputs[i].binary) continue;
        call->reply_json_bytes = json_bytes;
        call->content_type = "application/octet-stream";
        sl_oip_write_binary(page, &call->outputs[n->outputs[i].index]);
    }
    return SL_OK;
}

const sl_route sl_route_oip_infer = {
    &sl_dialect_oip, SL_ROUTE_POST | SL_ROUTE_BODY | SL_ROUTE_BINARY, sizeof(notes), choose, build,
    write_reply,
};
