/* Requests, results and inquiries, on their way between callers' threads and the loop. */
#include "api/library/engine.h"
#include "io/stats/stats.h"

/* The loop's side */

static void set_bytes(sl_ticket *ticket, int64_t bytes) {
    sluice_engine *engine = ticket->engine;
    bytes = SL_MIN(bytes, engine->max_open_bytes); /* so that the sum cannot overflow */
    engine->open_bytes += bytes - ticket->bytes;
    ticket->bytes = bytes;
}

static void give_room(sl_ticket *ticket) {
    set_bytes(ticket, 0);
    ticket->engine->open--;
    uv_cond_broadcast(&ticket->engine->room);
}

static bool is_drained(const sluice_engine *engine) {
    return engine->draining && engine->undelivered == 0;
}

static void tell_if_drained(sluice_engine *engine) {
    if (!is_drained(engine)) return;
    uv_cond_broadcast(&engine->arrival);
    uv_cond_broadcast(&engine->progress);
}

static void deliver(sl_ticket *ticket) {
    sluice_engine *engine = ticket->engine;
    int64_t bytes = 0;
    for (size_t i = 0; !ticket->callback && i < ticket->result.output_count; i++)
        bytes += sl_tensor_footprint(&ticket->tensors[i]);
    uv_mutex_lock(&engine->lock);
    if (ticket->callback) {
        give_room(ticket); /* first, so that the callback can submit another */
        uv_mutex_unlock(&engine->lock);
        ticket->callback(&ticket->result);
        uv_mutex_lock(&engine->lock);
    } else {
        if (bytes < ticket->bytes) uv_cond_broadcast(&engine->room);
        set_bytes(ticket, bytes);
        STAILQ_INSERT_TAIL(&engine->results, ticket, link);
        uv_cond_signal(&engine->arrival);
    }
    engine->undelivered--;
    tell_if_drained(engine);
    uv_mutex_unlock(&engine->lock);
}

/* Delivers the ticket if its turn has come, and then those that waited for it. */
static void deliver_in_order(sl_ticket *ticket) {
    while (ticket && ticket->answered && (ticket->place.first || !ticket->place.key.size)) {
        sl_stream_place *behind = ticket->place.key.size
                                      ? sl_streams_leave(&ticket->engine->streams, &ticket->place)
                                      : NULL;
        deliver(ticket);
        ticket = behind ? SL_CONTAINER_OF(behind, sl_ticket, place) : NULL;
    }
}

static void on_reply(sl_request *request, const sl_status *st) {
    sl_ticket_answer(request->owner, st);
    deliver_in_order(request->owner);
}

static void start(sluice_engine *engine, sl_ticket *ticket) {
    sl_request *request = ticket->request;
    if (ticket->place.key.size && !sl_streams_join(&engine->streams, &ticket->place)) {
        ticket->place.key.size = 0; /* there is no table, so nobody is before it */
        if (request) (void)sl_no_memory(&request->refusal);
    }
    if (!request) {
        deliver_in_order(ticket);
        return;
    }
    request->client = &engine->client;
    request->owner = ticket;
    request->reply = on_reply;
    sl_service *service = sl_scheduler_service(engine->scheduler);
    service->submit(service, request);
}

static char *write_stats(sluice_engine *engine) {
    sl_page page = {0};
    const sl_stats stats = {sl_scheduler_service(engine->scheduler)};
    sl_stats_write(sl_stats_describe(&stats, NULL), &page);
    sl_page_add(&page, "", 1);
    if (!page.failed) return page.bytes.items;
    sl_free(page.bytes.items);
    return NULL;
}

static void answer_inquiries(sluice_engine *engine, sl_inquiry *first) {
    for (sl_inquiry *each = first; each; each = each->next) each->json = write_stats(engine);
    uv_mutex_lock(&engine->lock);
    for (sl_inquiry *each = first; each; each = each->next) each->answered = true;
    uv_cond_broadcast(&engine->progress);
    uv_mutex_unlock(&engine->lock);
}

/* Callers wait for `undelivered` instead. */
static void on_drained(void *context, size_t cut_off) { (void)context, (void)cut_off; }

bool sl_engine_attend(sluice_engine *engine) {
    uv_mutex_lock(&engine->lock);
    sl_ticket *ticket = STAILQ_FIRST(&engine->submitted);
    STAILQ_INIT(&engine->submitted);
    sl_inquiry *inquiries = engine->inquiries;
    engine->inquiries = NULL;
    /* A request that was accepted before the drain must reach the scheduler before it too. */
    const bool drains = engine->cut_off_changed && engine->copying == 0, stops = engine->stopping;
    const int64_t cut_off_ns = engine->cut_off_ns;
    if (drains) engine->cut_off_changed = false;
    uv_mutex_unlock(&engine->lock);

    for (sl_ticket *next; ticket; ticket = next) {
        next = STAILQ_NEXT(ticket, link);
        start(engine, ticket);
    }
    if (inquiries) answer_inquiries(engine, inquiries);
    if (drains) sl_scheduler_drain(engine->scheduler, cut_off_ns - sl_now_ns(), on_drained, NULL);
    return stops;
}

/* The callers' side */

static int64_t after(int64_t wait_ns) {
    return wait_ns < 0 ? INT64_MAX : sl_dim_add(NULL, sl_now_ns(), wait_ns);
}

/* False if the time is up. The loop would wait for itself. */
static bool await(sluice_engine *engine, uv_cond_t *condition, int64_t until_ns) {
    if (sl_engine_on_loop(engine)) return false;
    if (until_ns == INT64_MAX) {
        uv_cond_wait(condition, &engine->lock);
        return true;
    }
    int64_t left_ns = until_ns - sl_now_ns();
    if (left_ns > 0) uv_cond_timedwait(condition, &engine->lock, (uint64_t)left_ns);
    return left_ns > 0;
}

static bool has_room(const sluice_engine *engine) {
    return engine->open < engine->max_open && engine->open_bytes < engine->max_open_bytes;
}

static sluice_code take_room(sluice_engine *engine, int64_t wait_ns) {
    const int64_t until_ns = after(wait_ns);
    uv_mutex_lock(&engine->lock);
    while (!engine->draining && !has_room(engine) && await(engine, &engine->room, until_ns))
        continue;
    sluice_code code = engine->draining   ? SLUICE_CLOSED
                       : has_room(engine) ? SLUICE_OK
                                          : SLUICE_AGAIN;
    if (code == SLUICE_OK) engine->open++, engine->copying++, engine->undelivered++;
    uv_mutex_unlock(&engine->lock);
    return code;
}

static sluice_code submit(sluice_engine *engine, const sluice_request *request, int64_t wait_ns) {
    sluice_code code = take_room(engine, wait_ns);
    if (code != SLUICE_OK) return code;
    sl_ticket *ticket = sl_ticket_create(engine, request);
    uv_mutex_lock(&engine->lock);
    engine->copying--;
    if (ticket) {
        set_bytes(ticket, ticket->request ? ticket->request->bytes : 0);
        STAILQ_INSERT_TAIL(&engine->submitted, ticket, link);
    } else {
        engine->open--, engine->undelivered--;
        uv_cond_broadcast(&engine->room);
        tell_if_drained(engine);
    }
    sl_bell_ring(&engine->bell);
    uv_mutex_unlock(&engine->lock);
    return ticket ? SLUICE_OK : SLUICE_OVERLOADED;
}

static bool read_request(const sluice_request *given, sluice_request *out_request) {
    return given && sl_read_sized(out_request, sizeof *out_request,
                                  SL_SIZE_UP_TO(sluice_request, context), given);
}

sluice_code sluice_submit(sluice_engine *engine, const sluice_request *request, int64_t wait_ns) {
    sluice_request own;
    return engine && read_request(request, &own) ? submit(engine, &own, wait_ns) : SLUICE_MISUSE;
}

sluice_code sluice_receive(sluice_engine *engine, int64_t wait_ns, sluice_result **out_result) {
    if (out_result) *out_result = NULL;
    if (!engine || !out_result) return SLUICE_MISUSE;
    const int64_t until_ns = after(wait_ns);
    uv_mutex_lock(&engine->lock);
    while (STAILQ_EMPTY(&engine->results) && !is_drained(engine) &&
           await(engine, &engine->arrival, until_ns))
        continue;
    sl_ticket *ticket = STAILQ_FIRST(&engine->results);
    sluice_code code = ticket ? SLUICE_OK : is_drained(engine) ? SLUICE_CLOSED : SLUICE_AGAIN;
    if (ticket) {
        STAILQ_REMOVE_HEAD(&engine->results, link);
        give_room(ticket);
        *out_result = &ticket->result;
    }
    uv_mutex_unlock(&engine->lock);
    return code;
}

typedef struct {
    uv_sem_t answered;
    sluice_result *result;
} waiter;

static void wake(sluice_result *result) {
    waiter *caller = result->context;
    caller->result = result;
    uv_sem_post(&caller->answered);
}

sluice_code sluice_infer(sluice_engine *engine, const sluice_request *request,
                         sluice_result **out_result) {
    sluice_request own;
    if (out_result) *out_result = NULL;
    if (!engine || !out_result || !read_request(request, &own) || own.callback ||
        sl_engine_on_loop(engine))
        return SLUICE_MISUSE;
    waiter caller = {0};
    if (uv_sem_init(&caller.answered, 0) != 0) return SLUICE_OVERLOADED;
    own.callback = wake;
    own.context = &caller;
    sluice_code code = submit(engine, &own, SLUICE_FOREVER);
    if (code == SLUICE_OK) {
        uv_sem_wait(&caller.answered);
        caller.result->context = request->context;
        *out_result = caller.result;
        code = caller.result->code;
    }
    uv_sem_destroy(&caller.answered);
    return code;
}

char *sluice_stats(sluice_engine *engine) {
    if (!engine) return NULL;
    if (sl_engine_on_loop(engine)) return write_stats(engine);
    uv_mutex_lock(&engine->lock);
    sl_inquiry inquiry = {.next = engine->inquiries};
    engine->inquiries = &inquiry;
    sl_bell_ring(&engine->bell);
    while (!inquiry.answered) uv_cond_wait(&engine->progress, &engine->lock);
    uv_mutex_unlock(&engine->lock);
    return inquiry.json;
}

void sluice_drain(sluice_engine *engine, int64_t wait_ns) {
    if (!engine) return;
    uv_mutex_lock(&engine->lock);
    engine->cut_off_ns = SL_MIN(engine->cut_off_ns, after(wait_ns));
    engine->draining = engine->cut_off_changed = true;
    sl_bell_ring(&engine->bell);
    uv_cond_broadcast(&engine->room);
    tell_if_drained(engine);
    while (!is_drained(engine) && await(engine, &engine->progress, INT64_MAX)) continue;
    uv_mutex_unlock(&engine->lock);
}
