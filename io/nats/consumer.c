/* Pulls a source's jobs, one pull at a time. libnats's own Fetch blocks, and before its version 3.9
 * can overflow the heap. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine/alloc.h"
#include "engine/log.h"
#include "io/nats/declared.h"
#include "io/nats/inside.h"
#include "io/nats/names.h"

enum {
    PULL_EXPIRED = 408,
    PULL_CUT_SHORT = 409,
    SUBJECT_BYTES = 8192, /* a job's subjects count against a pull's bytes */
};

void sl_nats_consumer_complain(sl_nats_consumer *consumer, const char *text) {
    sl_text gist = {""};
    sl_text_append(&gist, "%s", text);
    if (strcmp(gist.text, consumer->complaint.text) == 0 || !consumer->server->state.connected)
        return;
    consumer->complaint = gist;
    sl_log(SL_LOG_WARNING, "source '%s': %s; trying again", consumer->source->name, text);
}

void sl_nats_consumer_doubt(sl_nats_consumer *consumer, uint64_t delay_ms) {
    sl_nats_withdraw(consumer->server, &consumer->setup);
    consumer->ready = false;
    consumer->asked = 0;
    consumer->setup_ms = sl_nats_now_ms(consumer->server) + delay_ms;
}

/* A notice ends the pull that it is addressed to. */
static void take_notice(sl_nats_consumer *c, const sl_nats_message *message) {
    const int status = sl_nats_status_of(message);
    const char *why = sl_nats_header_of(message, "Description");
    const char *dot = strrchr(message->letter.subject, '.');
    if (!dot || strtoull(dot + 1, NULL, 10) != c->pulls) return;
    c->asked = 0;
    if (status == PULL_EXPIRED) return;
    const bool filled = status == PULL_CUT_SHORT && why && strstr(why, "Exceeds MaxBytes");
    if (filled && c->held > 0) return;
    if (why) sl_nats_consumer_complain(c, why);
    sl_nats_consumer_doubt(c, filled ? 0 : SL_NATS_RETRY_MS);
}

static void on_message(sl_nats_listener *listener, sl_nats_message *message) {
    sl_nats_consumer *c = SL_CONTAINER_OF(listener, sl_nats_consumer, listener);
    if (message->letter.reply) {
        c->asked -= c->asked > 0;
        sl_nats_job_take(c, message);
        return;
    }
    take_notice(c, message);
    sl_free(message);
}

/* With few jobs to ask for it waits for more room, and it always leaves room for the largest. */
static void pull(sl_nats_consumer *c) {
    sl_nats_server *server = c->server;
    const int64_t largest = server->state.max_payload + SUBJECT_BYTES, room = c->window - c->held;
    const int64_t bytes = server->settings.share_bytes - c->held_bytes;
    if (room < SL_MAX(c->window / 4, 1) || (c->held > 0 && bytes < largest)) return;
    c->asked = SL_MIN(room, c->most_batch);
    c->pull_due_ms = sl_nats_now_ms(server) + (uint64_t)c->pull_ms + SL_NATS_ANSWER_MS;
    char subject[3 * sizeof(sl_text)];
    snprintf(subject, sizeof subject, "$JS.API.CONSUMER.MSG.NEXT.%s.%s", c->stream.text,
             c->name.text);
    sl_text reply = c->inbox, body = {""};
    sl_text_append(&reply, ".%" PRIu64, ++c->pulls);
    sl_text_append(&body,
                   "{\"batch\":%" PRId64 ",\"max_bytes\":%" PRId64 ",\"expires\":%" PRId64 "}",
                   c->asked, SL_MIN(SL_MAX(bytes, largest), c->most_bytes), c->pull_ms * 1000000);
    sl_nats_send(server,
                 &(sl_nats_letter){subject, reply.text, .payload = {body.text, strlen(body.text)}});
}

void sl_nats_consumer_advance(sl_nats_consumer *c) {
    const uint64_t now_ms = sl_nats_now_ms(c->server);
    if (!c->server->state.connected || c->server->phase != SL_NATS_SERVING) return;
    if (c->asked > 0 && now_ms >= c->pull_due_ms) sl_nats_consumer_doubt(c, 0);
    if (c->ready && c->asked == 0)
        pull(c);
    else if (!c->ready && !c->setup.number && now_ms >= c->setup_ms)
        sl_nats_consumer_set_up(c);
}

sl_code sl_nats_consumer_init(sl_nats_consumer *c, sl_nats_server *server, size_t pipeline,
                              const sl_endpoint *source, const sl_endpoint_list *sinks,
                              sl_status *st) {
    const char *name = server->service->plan(server->service, pipeline)->graph->name;
    *c =
        (sl_nats_consumer){.listener.take = on_message,
                           .server = server,
                           .pipeline = pipeline,
                           .source = source,
                           .name = sl_jobs_consumer(name, source),
                           .errors = sl_jobs_errors(name, source),
                           .inbox = sl_nats_inbox(),
                           .window = SL_MIN(server->service->workers, server->settings.share_jobs)};
    TAILQ_INIT(&c->jobs);
    sl_text_append(&c->listener.subject, "%s.*", c->inbox.text);
    server->listeners.items[server->listeners.count++] = &c->listener;
    c->sinks.items = sl_region_alloc(&server->region, sinks->count + 1, sizeof(sl_endpoint *));
    if (!c->sinks.items) return sl_no_memory(st);
    SL_EACH (sink, *sinks) {
        if (sl_sink_takes(sink, source)) c->sinks.items[c->sinks.count++] = sink;
    }
    return SL_OK;
}
