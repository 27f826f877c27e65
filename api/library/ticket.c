/* From a caller's request to ours, and from our reply to the caller's result. */
#include <inttypes.h>
#include <string.h>

#include "api/library/engine.h"
#include "engine/utf8.h"

_Static_assert(sizeof(sluice_string) == sizeof(sl_string) &&
                   offsetof(sluice_string, size) == offsetof(sl_string, size),
               "callers' strings are read in place");

static const int64_t longest_timeout_ns = INT64_C(1000000000000000000);

#define wrong(st, ...) sl_fail(st, SL_INVALID_INPUT, __VA_ARGS__)

static sl_string string_of(const char *text) {
    return (sl_string){text ? text : "", text ? strlen(text) : 0};
}

static sl_code read_type(const sluice_tensor *given, sl_tensor *out_type, sl_status *st) {
    sl_dtype dtype = sl_private_dtype(given->dtype);
    if (dtype == SL_NONE) return wrong(st, "there is no dtype %d", (int)given->dtype);
    if (given->rank < 0 || given->rank > SL_MAX_RANK)
        return wrong(st, "its rank is %d; expected 0 to %d", given->rank, SL_MAX_RANK);
    if (given->rank > 0 && !given->shape) return wrong(st, "its shape is NULL");
    *out_type = sl_tensor_shaped(dtype, given->rank, given->shape);
    int64_t span = (int64_t)sl_dtype_size(dtype); /* strides multiply even where a size is 0 */
    for (int axis = 0; axis < given->rank; axis++)
        if (given->shape[axis] < 0 ||
            __builtin_mul_overflow(span, SL_MAX(given->shape[axis], 1), &span))
            return wrong(st, "its shape %s is negative or overflows",
                         sl_shape_text(NULL, out_type).text);
    return SL_OK;
}

static sl_code check_elements(const sl_tensor *tensor, sl_status *st) {
    const uint8_t *flags = tensor->data;
    const sl_string *texts = tensor->data;
    int64_t count = sl_tensor_count(tensor);
    for (int64_t i = 0; tensor->dtype == SL_BOOL && i < count; i++)
        if (flags[i] > 1) return wrong(st, "element %" PRId64 " is %d, not 0 or 1", i, flags[i]);
    for (int64_t i = 0; sl_dtype_in(tensor->dtype, SL_TEXTS) && i < count; i++) {
        if (texts[i].size && !texts[i].data) return wrong(st, "element %" PRId64 " is NULL", i);
        if (texts[i].size > INT32_MAX)
            return sl_fail(st, SL_TOO_LARGE, "element %" PRId64 " has 2 GiB or more", i);
        if (tensor->dtype == SL_STRING && !sl_utf8_valid(texts[i].data, texts[i].size))
            return wrong(st, "element %" PRId64 " is not valid UTF-8", i);
    }
    return SL_OK;
}

static sl_code copy_tensor(const sluice_tensor *given, sl_tensor *out_copy, sl_status *st) {
    sl_tensor borrowed;
    SL_TRY(read_type(given, &borrowed, st));
    if (given->bytes != (uint64_t)sl_tensor_bytes(&borrowed))
        return wrong(st, "it has %zu bytes, but %s %s needs %" PRId64, given->bytes,
                     sl_dtype_name(borrowed.dtype), sl_shape_text(NULL, &borrowed).text,
                     sl_tensor_bytes(&borrowed));
    if (given->bytes && !given->data) return wrong(st, "its data is NULL");
    sl_tensor_attach(&borrowed, (void *)given->data);
    SL_TRY(check_elements(&borrowed, st));
    return sl_tensor_clone(&borrowed, out_copy, st);
}

static sl_code copy_inputs(const sluice_request *given, sl_request *request, sl_status *st) {
    if (given->input_count && !given->inputs) return wrong(st, "the list of inputs is NULL");
    for (size_t i = 0, index; i < given->input_count; i++) {
        const sluice_tensor *input = &given->inputs[i];
        SL_TRY(sl_request_find_input(request, string_of(input->name), &index, st));
        if (request->inputs[index].dtype != SL_NONE)
            return wrong(st, "input '%s' is given twice", input->name);
        if (copy_tensor(input, &request->inputs[index], st) != SL_OK)
            return sl_context(st, "input '%s'", input->name);
    }
    return SL_OK;
}

static sl_code choose_outputs(const sluice_request *given, sl_request *request, sl_status *st) {
    if (given->output_count == 0) return SL_OK;
    if (!given->outputs) return wrong(st, "the list of outputs is NULL");
    memset(request->wanted, 0, request->plan->graph->outputs.count * sizeof *request->wanted);
    for (size_t i = 0, index; i < given->output_count; i++) {
        SL_TRY(sl_request_find_output(request, string_of(given->outputs[i]), &index, st));
        if (request->wanted[index])
            return wrong(st, "output '%s' is given twice", given->outputs[i]);
        request->wanted[index] = true;
    }
    return SL_OK;
}

static sl_code fill_request(const sluice_request *given, sl_ticket *ticket, sl_status *st) {
    sl_request *request = ticket->request;
    request->stream = (sl_string){ticket->place.key.bytes, ticket->place.key.size};
    request->ends = given->flags & SLUICE_END_STREAM;
    if (given->stream && !request->stream.size)
        return wrong(st, "a stream's key must have 1 to %d bytes", SL_MAX_STREAM_KEY);
    if (request->ends && !given->stream) return wrong(st, "SLUICE_END_STREAM needs a stream");
    if (given->flags & ~(uint64_t)SLUICE_END_STREAM)
        return wrong(st, "Sluice " SL_VERSION " does not know all the flags %#" PRIx64,
                     given->flags);
    if (given->timeout_ns < 0) return wrong(st, "timeout_ns is negative; 0 means none");
    request->timeout_ns = SL_MIN(given->timeout_ns, longest_timeout_ns);
    SL_TRY(choose_outputs(given, request, st));
    SL_TRY(copy_inputs(given, request, st));
    return sl_request_check(request, st); /* for its size */
}

/* With room for the whole result, names included, so that answering cannot fail. */
static sl_ticket *allocate(const sl_plan *plan) {
    size_t count = plan ? plan->graph->outputs.count : 0, name_bytes = 0;
    for (size_t i = 0; i < count; i++) name_bytes += strlen(plan->graph->outputs.items[i].name) + 1;
    sl_ticket *ticket = sl_calloc(
        1, sizeof *ticket + count * (sizeof(sl_tensor) + sizeof(sluice_tensor)) + name_bytes);
    if (!ticket) return NULL;
    ticket->outputs = (sluice_tensor *)(ticket->tensors + count);
    char *name = (char *)(ticket->outputs + count);
    for (size_t i = 0; i < count; i++) {
        ticket->outputs[i].name = name;
        name = stpcpy(name, plan->graph->outputs.items[i].name) + 1;
    }
    return ticket;
}

sl_ticket *sl_ticket_create(sluice_engine *engine, const sluice_request *request) {
    sl_status st;
    sl_plan *plan = NULL;
    sl_service_find(&engine->catalog, string_of(request->pipeline), &plan, &st);
    sl_ticket *ticket = allocate(plan);
    if (!ticket) return NULL;
    ticket->engine = engine;
    ticket->callback = request->callback;
    ticket->result.context = request->context;
    sl_string key = string_of(request->stream);
    if (key.size <= SL_MAX_STREAM_KEY)
        memcpy(ticket->place.key.bytes, key.data, ticket->place.key.size = key.size);
    if (!plan) {
        sl_ticket_answer(ticket, &st);
    } else if (!(ticket->request = sl_request_create(plan))) {
        sl_free(ticket);
        return NULL;
    } else if (fill_request(request, ticket, &st) != SL_OK) {
        ticket->request->refusal = st;
    }
    return ticket;
}

void sl_ticket_answer(sl_ticket *ticket, const sl_status *st) {
    const sl_request *request = ticket->request;
    size_t count = 0;
    if (st->code != SL_OK) ticket->failure = *st;
    for (size_t i = 0; st->code == SL_OK && i < request->plan->graph->outputs.count; i++) {
        if (!request->wanted[i] || request->outputs[i].dtype == SL_NONE) continue;
        sl_tensor *own = &ticket->tensors[count];
        *own = sl_tensor_share(&request->outputs[i]);
        ticket->outputs[count++] = (sluice_tensor){ticket->outputs[i].name,
                                                   sl_public_dtype(own->dtype),
                                                   own->rank,
                                                   own->shape,
                                                   own->data,
                                                   (size_t)sl_tensor_bytes(own)};
    }
    ticket->result = (sluice_result){ticket->result.context, sl_public_code(st->code),
                                     ticket->failure.text, ticket->outputs, count};
    ticket->request = NULL;
    ticket->answered = true;
}

void sluice_result_free(sluice_result *result) {
    if (!result) return;
    sl_ticket *ticket = SL_CONTAINER_OF(result, sl_ticket, result);
    for (size_t i = 0; i < result->output_count; i++) sl_tensor_release(&ticket->tensors[i]);
    sl_free(ticket);
}
