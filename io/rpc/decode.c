#include "io/rpc/decode.h"

#include <math.h>
#include <string.h>

#include "io/rpc/object.h"
#include "io/rpc/value.h"

/* About thirty years: as good as none, and safe to add to a clock. */
static const double longest_timeout_ns = 1e18;

static sl_code decode_input(const msgpack_object_kv *entry, const sl_message_limits *limits,
                            sl_request *request, sl_status *st) {
    if (entry->key.type != MSGPACK_OBJECT_STR)
        return sl_object_refuse(st, "a string as an input's name", &entry->key);
    size_t index;
    SL_TRY(sl_request_find_input(request, sl_object_bytes(&entry->key), &index, st));
    const sl_graph *graph = request->plan->graph;
    const sl_terminal *input = &graph->inputs.items[index];
    if (request->inputs[index].dtype != SL_NONE)
        return sl_fail(st, SL_INVALID_INPUT, "input '%s' is given twice", input->name);
    if (input->optional && entry->val.type == MSGPACK_OBJECT_NIL) return SL_OK;
    if (sl_decode_value(&entry->val, &input->value->tensor, graph->symbols, limits,
                        &request->inputs[index], st) != SL_OK)
        return sl_context(st, "input '%s'", input->name);
    return SL_OK;
}

sl_code sl_decode_inputs(const msgpack_object *inputs, const sl_message_limits *limits,
                         sl_request *request, sl_status *st) {
    if (inputs->type != MSGPACK_OBJECT_MAP)
        return sl_object_refuse(st, "the inputs as a map from names to values", inputs);
    for (uint32_t i = 0; i < inputs->via.map.size; i++)
        SL_TRY(decode_input(&inputs->via.map.ptr[i], limits, request, st));
    return SL_OK;
}

sl_code sl_decode_stream(const msgpack_object *options, sl_stream_key *out_key, bool *out_ends,
                         sl_status *st) {
    const msgpack_object *value = sl_object_get(options, "stream");
    sl_string key = {0};
    sl_text digits;
    const msgpack_object *end = sl_object_get(options, "end");
    *out_ends = end && end->type == MSGPACK_OBJECT_BOOLEAN && end->via.boolean;
    out_key->size = 0;
    switch (value ? value->type : MSGPACK_OBJECT_NIL) {
    case MSGPACK_OBJECT_NIL: return SL_OK;
    case MSGPACK_OBJECT_STR:
    case MSGPACK_OBJECT_BIN: key = sl_object_bytes(value); break;
    case MSGPACK_OBJECT_POSITIVE_INTEGER:
    case MSGPACK_OBJECT_NEGATIVE_INTEGER:
        digits = sl_object_text(value);
        key = (sl_string){digits.text, strlen(digits.text)};
        break;
    default: break;
    }
    if (key.size == 0 || key.size > SL_MAX_STREAM_KEY)
        return sl_fail(st, SL_INVALID_INPUT,
                       "option 'stream': expected an integer or a string of 1 to %d bytes, got %s",
                       SL_MAX_STREAM_KEY, sl_object_text(value).text);
    memcpy(out_key->bytes, key.data, key.size);
    out_key->size = key.size;
    return SL_OK;
}

static sl_code decode_timeout(const msgpack_object *value, sl_request *request, sl_status *st) {
    double ms;
    if (!sl_object_real(value, &ms) || !(ms > 0))
        return sl_object_refuse(st, "a number of milliseconds above 0", value);
    request->timeout_ns = (int64_t)ceil(fmin(ms * 1e6, longest_timeout_ns));
    return SL_OK;
}

static sl_code decode_wanted(const msgpack_object *names, sl_request *request, sl_status *st) {
    if (names->type != MSGPACK_OBJECT_ARRAY || names->via.array.size == 0)
        return sl_object_refuse(st, "a list of one or more names", names);
    const sl_graph *graph = request->plan->graph;
    memset(request->wanted, 0, graph->outputs.count * sizeof *request->wanted);
    for (uint32_t i = 0; i < names->via.array.size; i++) {
        const msgpack_object *name = &names->via.array.ptr[i];
        if (name->type != MSGPACK_OBJECT_STR) return sl_object_refuse(st, "an output's name", name);
        size_t index;
        SL_TRY(sl_request_find_output(request, sl_object_bytes(name), &index, st));
        if (request->wanted[index])
            return sl_fail(st, SL_INVALID_INPUT, "output '%s' is given twice",
                           graph->outputs.items[index].name);
        request->wanted[index] = true;
    }
    return SL_OK;
}

static sl_code check_end(const msgpack_object *end, bool has_stream, sl_status *st) {
    if (end->type != MSGPACK_OBJECT_BOOLEAN) return sl_object_refuse(st, "true or false", end);
    if (end->via.boolean && !has_stream)
        return sl_fail(st, SL_INVALID_INPUT, "expected the option 'stream' beside it");
    return SL_OK;
}

sl_code sl_decode_options(const msgpack_object *options, sl_request *request, sl_status *st) {
    enum { TIMEOUT, STREAM, END, OUTPUTS, FIELDS };
    static const char *const keys[] = {"timeout_ms", "stream", "end", "outputs", NULL};
    if (options->type == MSGPACK_OBJECT_NIL) return SL_OK;
    if (options->type != MSGPACK_OBJECT_MAP)
        return sl_object_refuse(st, "the options as a map", options);
    const msgpack_object *fields[FIELDS];
    SL_TRY(sl_object_fields(options, "option", keys, fields, st));
    if (fields[TIMEOUT] && decode_timeout(fields[TIMEOUT], request, st) != SL_OK)
        return sl_context(st, "option 'timeout_ms'");
    if (fields[END] && check_end(fields[END], fields[STREAM] != NULL, st) != SL_OK)
        return sl_context(st, "option 'end'");
    if (fields[OUTPUTS] && decode_wanted(fields[OUTPUTS], request, st) != SL_OK)
        return sl_context(st, "option 'outputs'");
    return SL_OK;
}
