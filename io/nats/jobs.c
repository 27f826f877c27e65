/* One job: it is run, its results are published, and only when JetStream has confirmed them all is
 * it acknowledged. Whatever happens before that, JetStream delivers it again. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "engine/alloc.h"
#include "engine/log.h"
#include "io/nats/inside.h"
#include "io/nats/receipt.h"
#include "io/rpc/encode.h"

enum {
    /* A worker holds what it finishes within this time, so that others get the rest. */
    TIMELY_MS = 500,
    MOST_DELIVERIES = 5, /* of a job that meets an internal error */
    LOGGED_FAILURES = 20,
};

typedef struct sl_nats_job job;

/* A message to store: a result, or the report of a failure. */
typedef struct {
    sl_nats_question question;
    job *of;
    sl_buffer *payload; /* NULL once it is confirmed */
    uint64_t retry_ms;
} parcel;

struct sl_nats_job {
    sl_nats_call call;
    sl_nats_consumer *consumer;
    TAILQ_ENTRY(sl_nats_job) link;
    sl_nats_receipt receipt;
    uint64_t arrived_ms, touched_ms;
    int64_t parcel_bytes;
    size_t unconfirmed;
    sl_status *failure; /* if it is set, the only parcel is its report */
    bool quoted;        /* the report holds the job's payload */
    parcel parcels[];   /* as the consumer's sinks */
};

static void tell(const job *j, const char *verdict) {
    sl_nats_send(j->consumer->server, &(sl_nats_letter){j->call.message->letter.reply,
                                                        .payload = {verdict, strlen(verdict)}});
}

static void drop_parcels(job *j) {
    for (size_t i = 0; i < j->consumer->sinks.count; i++) {
        sl_nats_withdraw(j->consumer->server, &j->parcels[i].question);
        sl_buffer_release(j->parcels[i].payload);
        j->parcels[i].payload = NULL;
    }
    j->consumer->held_bytes -= j->parcel_bytes;
    j->parcel_bytes = 0;
    j->unconfirmed = 0;
}

static void end(job *j, const char *verdict, uint64_t *counter) {
    sl_nats_consumer *c = j->consumer;
    tell(j, verdict);
    ++*counter;
    c->server->counts.jobs_held--;
    c->held--;
    drop_parcels(j);
    TAILQ_REMOVE(&c->jobs, j, link);
    sl_nats_call_end(&j->call);
    sl_free(j->failure);
    sl_free(j);
}

/* Another worker may have it at once if this one is leaving. */
static void give_back(job *j) {
    sl_nats_server *server = j->consumer->server;
    j->consumer->window -= j->consumer->window > 1;
    end(j, server->phase == SL_NATS_SERVING ? "-NAK {\"delay\":500000000}" : "-NAK",
        &server->counts.jobs_returned);
}

static void acknowledge(job *j) {
    sl_nats_consumer *c = j->consumer;
    sl_nats_server *server = c->server;
    const bool timely = sl_nats_now_ms(server) - j->arrived_ms <= TIMELY_MS;
    if (timely && 2 * c->held >= c->window)
        c->window += c->window < server->settings.share_jobs;
    else if (!timely)
        c->window -= c->window > server->service->workers;
    if (!j->failure) c->complaint = (sl_text){""};
    end(j, "+ACK", j->failure ? &server->counts.jobs_failed : &server->counts.jobs_done);
}

/* A letter's texts. */
typedef struct {
    char id[5 * sizeof(sl_text)];
    sl_nats_header headers[2];
} stationery;

/* The id is the same for every delivery, so JetStream drops a result that it has already. */
static sl_nats_letter letter_of(const parcel *p, stationery *s) {
    const job *j = p->of;
    const sl_nats_consumer *c = j->consumer;
    const sl_endpoint *sink = c->sinks.items[p - j->parcels];
    snprintf(s->id, sizeof s->id, "%s.%" PRIu64 ".%" PRIu64 ".%s.%s", c->stream.text,
             j->receipt.sequence, j->receipt.stored_ns, c->name.text, j->failure ? "" : sink->name);
    s->headers[0] = (sl_nats_header){"Nats-Msg-Id", s->id};
    s->headers[1] = (sl_nats_header){"job", j->receipt.name};
    return (sl_nats_letter){j->failure ? c->errors.text : sl_endpoint_get(sink, "subject"),
                            NULL,
                            s->headers,
                            2,
                            {p->payload->data, p->payload->bytes}};
}

/* Without a connection it waits for a tick that has one. */
static void post(parcel *p) {
    sl_nats_server *server = p->of->consumer->server;
    if (server->state.connected) sl_nats_ask(server, &p->question, letter_of(p, &(stationery){0}));
}

static sl_code fill(parcel *p, sl_buffer *payload, sl_status *st) {
    job *j = p->of;
    if (!(p->payload = payload)) return sl_no_memory(st);
    j->unconfirmed++;
    j->parcel_bytes += (int64_t)payload->bytes;
    j->consumer->held_bytes += (int64_t)payload->bytes;
    const sl_nats_letter letter = letter_of(p, &(stationery){0});
    return sl_nats_check_size(j->consumer->server->link, "result", sl_nats_letter_bytes(&letter),
                              st);
}

/* With the job's payload, if NATS takes that much. */
static void report(job *j, bool quoted) {
    sl_status st;
    drop_parcels(j);
    j->quoted = quoted;
    sl_code code =
        fill(j->parcels, sl_nats_report(j->failure, &j->receipt, j->call.message, quoted), &st);
    if (code == SL_OK)
        post(j->parcels);
    else if (code == SL_TOO_LARGE && quoted)
        report(j, false);
    else
        give_back(j);
}

static bool may_yet_succeed(const job *j, sl_code code) {
    code = sl_code_on_wire(code);
    if (code == SL_INTERNAL) return j->receipt.deliveries < MOST_DELIVERIES;
    return code != SL_INVALID_INPUT && code != SL_NOT_FOUND && code != SL_TOO_LARGE;
}

static void fail(job *j, const sl_status *why) {
    sl_nats_consumer *c = j->consumer;
    if (may_yet_succeed(j, why->code) || !(j->failure = sl_alloc(sizeof *why))) {
        give_back(j);
        return;
    }
    *j->failure = *why;
    sl_log(c->server->failures++ < LOGGED_FAILURES ? SL_LOG_WARNING : SL_LOG_DEBUG,
           "source '%s': job '%s' goes to %s: %s", c->source->name, j->receipt.name, c->errors.text,
           why->text);
    report(j, true);
}

static void on_confirmed(sl_nats_question *question, const json_t *answer, const sl_status *st) {
    parcel *p = SL_CONTAINER_OF(question, parcel, question);
    job *j = p->of;
    sl_nats_consumer *c = j->consumer;
    if (st->code == SL_OK && json_object_get(answer, "seq")) {
        sl_buffer_release(p->payload);
        p->payload = NULL;
        if (--j->unconfirmed == 0) acknowledge(j);
    } else if (st->code == SL_TOO_LARGE && !j->failure) {
        c->server->counts.too_large++;
        fail(j, st);
    } else if (st->code == SL_TOO_LARGE && j->quoted) {
        report(j, false);
    } else {
        sl_status why =
            st->code == SL_OK ? (sl_status){SL_IO, "the answer is not JetStream's"} : *st;
        sl_context(&why, "cannot store to %s", letter_of(p, &(stationery){0}).subject);
        sl_nats_consumer_complain(c, why.text);
        c->server->counts.publishes_repeated++;
        p->retry_ms = sl_nats_now_ms(c->server) + SL_NATS_RETRY_MS;
        /* The stream may be gone. */
        if (st->code == SL_UNAVAILABLE && c->ready) sl_nats_consumer_doubt(c, 0);
    }
}

static void want(sl_request *request, const sl_endpoint *const sinks[], size_t count) {
    const sl_graph *graph = request->plan->graph;
    const size_t shown = sl_terminals_shown(graph->outputs.items, graph->outputs.count);
    for (size_t i = 0; i < shown; i++) {
        request->wanted[i] = false;
        for (size_t k = 0; k < count; k++)
            request->wanted[i] |=
                !sl_endpoint_get(sinks[k], "outputs") ||
                sl_endpoint_has(sinks[k], "outputs", graph->outputs.items[i].name);
    }
}

/* A worker has packed the outputs if there is one sink. */
static sl_code pack_results(job *j, sl_request *request, sl_status *st) {
    for (size_t i = 0; i < j->consumer->sinks.count; i++) {
        sl_buffer *packed = sl_buffer_retain(request->encoded);
        if (!packed) {
            want(request, &j->consumer->sinks.items[i], 1);
            SL_TRY(sl_pack_outputs(request, &packed, st));
        }
        sl_code code = fill(&j->parcels[i], packed, st);
        j->consumer->server->counts.too_large += code == SL_TOO_LARGE;
        SL_TRY(code);
    }
    return SL_OK;
}

static void on_reply(sl_request *request, const sl_status *outcome) {
    job *j = SL_CONTAINER_OF((sl_nats_call *)request->owner, job, call);
    sl_service *service = j->consumer->server->service;
    j->call.request = NULL;
    sl_status st = *outcome;
    if (st.code == SL_OK && service->observe) service->observe(service->observer, request);
    if (st.code != SL_OK || pack_results(j, request, &st) != SL_OK) {
        fail(j, &st);
        return;
    }
    for (size_t i = 0; i < j->consumer->sinks.count; i++) post(&j->parcels[i]);
}

static void submit(job *j) {
    sl_nats_consumer *c = j->consumer;
    sl_request *request = j->call.request;
    request->client = &c->client;
    request->reply = on_reply;
    if (c->sinks.count == 1) request->encode = sl_encode_outputs;
    want(request, c->sinks.items, c->sinks.count);
    if (request->plan->ordered_stages > 0 && sl_nats_header_of(j->call.message, "stream"))
        sl_status_set(&request->refusal, SL_INVALID_INPUT,
                      "a job cannot continue a stream, since jobs may run twice, in any order and "
                      "on any worker; send the whole stream as one job");
    sl_nats_call_submit(&j->call);
}

void sl_nats_job_take(sl_nats_consumer *c, sl_nats_message *message) {
    sl_nats_server *server = c->server;
    job *j = sl_calloc(1, sizeof *j + c->sinks.count * sizeof(parcel));
    if (!j || !sl_nats_receipt_read(message, &j->receipt)) {
        sl_free(message);
        sl_free(j);
        return;
    }
    j->call = (sl_nats_call){server, message, &c->held_bytes};
    j->consumer = c;
    j->arrived_ms = j->touched_ms = sl_nats_now_ms(server);
    for (size_t i = 0; i < c->sinks.count; i++) j->parcels[i] = (parcel){{on_confirmed}, j};
    TAILQ_INSERT_TAIL(&c->jobs, j, link);
    c->held++;
    server->counts.jobs++;
    server->counts.jobs_held++;
    server->counts.jobs_redelivered += j->receipt.deliveries > 1;
    if (sl_nats_call_begin(&j->call, server->service->plan(server->service, c->pipeline)))
        submit(j);
    else
        give_back(j);
}

void sl_nats_jobs_tick(sl_nats_consumer *c) {
    const uint64_t now_ms = sl_nats_now_ms(c->server);
    if (!c->server->state.connected) return;
    job *j;
    TAILQ_FOREACH(j, &c->jobs, link) {
        for (parcel *p = j->parcels; p < j->parcels + c->sinks.count; p++)
            if (p->payload && !p->question.number && now_ms >= p->retry_ms) post(p);
        if (now_ms - j->touched_ms < (uint64_t)c->ack_wait_ms / 3) continue;
        tell(j, "+WPI");
        j->touched_ms = now_ms;
    }
}

void sl_nats_jobs_give_back(sl_nats_consumer *c) {
    for (job *j = TAILQ_FIRST(&c->jobs), *next; j; j = next) {
        next = TAILQ_NEXT(j, link);
        if (!j->call.request) give_back(j);
    }
}
