/* A received request's way to its reply. Each step returns false if the exchange has to wait. After
 * a failure the steps are still taken, to count the request and to free what it holds. */
#include "io/http/exchange.h"

enum {
    /* Up to these, the loop is quicker than a hand-over to a worker. */
    LIGHT_JSON_BYTES = 32 << 10,
    LIGHT_BINARY_BYTES = 256 << 10,
    LIGHT_TREE_BYTES = 512 << 10,
    LIGHT_REPLY_BYTES = 64 << 10,
    FIRST_REPLY_BYTES = 500,
    DIGITS_BYTES = 12, /* of a number in JSON, about */
    /* What may be read even with the total used up, so that a small request gets its answer. */
    ALLOWANCE_BYTES = 320 << 10,
};

static bool failed(const sl_exchange *exchange) { return exchange->call.failure.code != SL_OK; }

static void on_worked(sl_job *job) {
    sl_exchange *exchange = SL_CONTAINER_OF(job, sl_exchange, job);
    exchange->working = false;
    if (exchange->cancelled)
        sl_exchange_cancel(exchange);
    else
        sl_exchange_wake(exchange);
}

/* Does the work here or on a worker, and moves on to the next step. */
static bool work(sl_exchange *exchange, void (*task)(sl_job *job), bool heavy) {
    sl_service *service = exchange->call.service;
    exchange->step++;
    exchange->job = (sl_job){task, on_worked};
    exchange->working = heavy;
    if (heavy)
        service->offload(service, &exchange->job);
    else
        task(&exchange->job);
    return !heavy;
}

static void read_body(sl_job *job) {
    sl_exchange *exchange = SL_CONTAINER_OF(job, sl_exchange, job);
    sl_body_read(&exchange->body, &exchange->call);
}

/* Inflating and parsing multiply a body's size, so that is paid for first. */
static bool step_read(sl_exchange *exchange) {
    const sl_body *body = &exchange->body;
    if (failed(exchange) || !(exchange->call.route->flags & SL_ROUTE_BODY)) {
        exchange->step++;
        return true;
    }
    int64_t bound = sl_body_bound(body, exchange->call.limits);
    if (bound > ALLOWANCE_BYTES && !sl_account_ask(&exchange->intake)) return false;
    sl_account_set(&exchange->intake, bound);
    int64_t json_bytes =
        body->json_bytes == SL_ALL_JSON ? (int64_t)body->bytes.count : body->json_bytes;
    return work(exchange, read_body, body->compressed || json_bytes > LIGHT_JSON_BYTES);
}

static sl_code choose(sl_http_call *call) {
    SL_TRY(call->route->choose(call));
    call->notes = sl_region_alloc(&call->region, 1, call->route->notes_size);
    call->outputs =
        sl_region_alloc(&call->region, call->plan->graph->outputs.count, sizeof(sl_tensor));
    if (call->route->build) call->request = sl_request_create(call->plan);
    if (call->notes && call->outputs && (call->request || !call->route->build)) return SL_OK;
    return sl_no_memory(&call->failure);
}

static bool step_choose(sl_exchange *exchange) {
    sl_http_call *call = &exchange->call;
    const sl_body *body = &exchange->body;
    if (!failed(exchange) && call->route->choose) choose(call);
    if (call->plan) sl_plan_retain(call->plan);
    exchange->heavy = call->laborious || body->tree_bytes > LIGHT_TREE_BYTES ||
                      call->binary.size > LIGHT_BINARY_BYTES ||
                      call->json_bytes > LIGHT_JSON_BYTES || call->reply_bound > LIGHT_REPLY_BYTES;
    exchange->step++;
    return true;
}

static void build_request(sl_job *job) {
    sl_exchange *exchange = SL_CONTAINER_OF(job, sl_exchange, job);
    sl_http_call *call = &exchange->call;
    /* Checking here gives the size of the outputs, which the budget must count. */
    if (call->request && !failed(exchange) && call->route->build(call) == SL_OK)
        sl_request_check(call->request, &call->failure);
    sl_bytes_clear(&exchange->body.bytes);
    if (!call->request || call->keeps_json) return;
    json_decref(call->json);
    call->json = NULL;
    exchange->body.tree_bytes = 0;
    exchange->heavy = false;
}

static bool step_build(sl_exchange *exchange) {
    return work(exchange, build_request, exchange->heavy && exchange->call.request);
}

static void on_reply(sl_request *request, const sl_status *st) {
    sl_exchange *exchange = request->owner;
    sl_http_call *call = &exchange->call;
    exchange->submitted = NULL;
    if (st->code != SL_OK && !failed(exchange)) call->failure = *st;
    for (size_t i = 0; st->code == SL_OK && i < request->plan->graph->outputs.count; i++)
        call->outputs[i] = sl_tensor_share(&request->outputs[i]);
    if (st->code == SL_OK && call->service->observe)
        call->service->observe(call->service->observer, request);
    sl_exchange_wake(exchange);
}

static int64_t input_bytes(const sl_request *request) {
    int64_t bytes = 0;
    for (size_t i = 0; request && i < request->plan->graph->inputs.count; i++)
        if (request->inputs[i].buffer) bytes += (int64_t)request->inputs[i].buffer->bytes;
    return bytes;
}

/* With the total used up, a request that has a deadline is refused and any other waits. */
static bool may_go_on(sl_exchange *exchange) {
    const sl_request *request = exchange->call.request;
    if (failed(exchange)) return true;
    if (!request || request->timeout_ns == 0) return sl_account_ask(&exchange->answers);
    if (!sl_account_has_room(&exchange->answers))
        (void)sl_call_fail(&exchange->call, SL_OVERLOADED,
                           "the server's memory for requests and replies is used up");
    return true;
}

static bool step_submit(sl_exchange *exchange) {
    sl_http_call *call = &exchange->call;
    sl_request *request = call->request;
    if (!call->plan) {
        exchange->step++;
        return true;
    }
    sl_account_set(&exchange->intake, exchange->body.tree_bytes + input_bytes(request));
    sl_account_repay(&exchange->intake);
    if (!may_go_on(exchange)) return false;
    sl_account_close(&exchange->intake);
    /* A size beyond the whole pool fills it just the same, and sums of these cannot overflow. */
    int64_t bytes =
        request && !failed(exchange) ? SL_MIN(request->bytes, exchange->answers.pool->limit) : 0;
    sl_account_set(&exchange->answers, exchange->body.tree_bytes + bytes + call->reply_bound);
    exchange->step++;
    if (!request) return true;

    if (failed(exchange)) request->refusal = call->failure;
    if (!request->client) request->client = &exchange->client;
    request->owner = exchange;
    request->reply = on_reply;
    exchange->submitted = request;
    call->request = NULL;
    call->service->submit(call->service, request);
    return !exchange->submitted;
}

static void write_reply(sl_job *job) {
    sl_exchange *exchange = SL_CONTAINER_OF(job, sl_exchange, job);
    sl_http_call *call = &exchange->call;
    sl_page_room(&call->reply, FIRST_REPLY_BYTES);
    if (!failed(exchange) && call->route->write(call) == SL_OK && call->reply.failed)
        (void)sl_no_memory(&call->failure);
    if (failed(exchange)) sl_call_write_error(call);
    for (size_t i = 0; call->outputs && i < call->plan->graph->outputs.count; i++)
        sl_tensor_release(&call->outputs[i]);
    json_decref(call->json);
    sl_region_deinit(&call->region);
    sl_plan_release(call->plan);
}

static int64_t expected_reply_bytes(const sl_http_call *call) {
    int64_t bytes = 0;
    for (size_t i = 0; call->outputs && i < call->plan->graph->outputs.count; i++) {
        const sl_tensor *output = &call->outputs[i];
        if (output->dtype == SL_NONE) continue;
        bytes += sl_tensor_footprint(output);
        if (!call->packs)
            bytes += sl_tensor_count(output) *
                     (DIGITS_BYTES - (int64_t)SL_MIN(sl_dtype_size(output->dtype), DIGITS_BYTES));
    }
    return bytes;
}

static bool step_write(sl_exchange *exchange) {
    sl_http_call *call = &exchange->call;
    int64_t bytes = expected_reply_bytes(call);
    if (bytes > 0 && !call->packs && bytes > exchange->answers.pool->limit)
        (void)sl_call_fail(call, SL_TOO_LARGE,
                           "as JSON the answer would take about %s, and all replies together may "
                           "use %s; send fewer rows, ask for binary data or raise --memory",
                           sl_size_text(bytes).text,
                           sl_size_text(exchange->answers.pool->limit).text);
    return work(exchange, write_reply, exchange->heavy || bytes > LIGHT_REPLY_BYTES);
}

bool sl_exchange_advance(sl_exchange *exchange) {
    static bool (*const steps[])(sl_exchange *) = {
        [SL_STEP_READ] = step_read,   [SL_STEP_CHOOSE] = step_choose,
        [SL_STEP_BUILD] = step_build, [SL_STEP_SUBMIT] = step_submit,
        [SL_STEP_WRITE] = step_write,
    };
    bool going = true;
    exchange->advancing = true;
    while (going && exchange->step != SL_STEP_SEND) going = steps[exchange->step](exchange);
    exchange->advancing = false;
    if (going && exchange->call.service) {
        sl_account_close(&exchange->intake);
        sl_account_set(&exchange->answers, (int64_t)exchange->call.reply.bytes.count);
    }
    return going;
}

void sl_exchange_wake(sl_exchange *exchange) {
    if (exchange->advancing) return;
    if (exchange->step == SL_STEP_RECEIVE || sl_exchange_advance(exchange))
        sl_exchange_resume(exchange);
}

void sl_exchange_cancel(sl_exchange *exchange) {
    sl_http_call *call = &exchange->call;
    exchange->cancelled = exchange->working;
    if (exchange->working) return;
    if (exchange->submitted) {
        call->service->abandon(call->service, exchange->submitted);
        return;
    }
    if (exchange->step < SL_STEP_WRITE && !failed(exchange))
        (void)sl_call_fail(call, SL_DROPPED, "nobody waits for the answer");
    sl_account_close(&exchange->intake);
    sl_account_close(&exchange->answers);
    sl_exchange_wake(exchange);
}
