/* What a source needs of JetStream: a stream for each subject, and a durable consumer. Each is
 * looked up, and created only if it is missing, so that one which an operator made stays as it is.
 */
#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "engine/alloc.h"
#include "engine/log.h"
#include "formats/data/page.h"
#include "formats/json.h"
#include "io/nats/declared.h"
#include "io/nats/inside.h"
#include "io/nats/names.h"

enum { MILLION = 1000000, PULL_MS = 2000 };

typedef void step(sl_nats_question *question, const json_t *answer, const sl_status *st);

static sl_nats_consumer *consumer_of(sl_nats_question *question) {
    return SL_CONTAINER_OF(question, sl_nats_consumer, setup);
}

/* The jobs', the errors', and then each sink's. */
static const char *subject_at(const sl_nats_consumer *c, size_t index) {
    if (index == 1) return c->errors.text;
    return sl_endpoint_get(index == 0 ? c->source : c->sinks.items[index - 2], "subject");
}

static void give_up(sl_nats_consumer *c, const char *doing, const char *what, const char *why) {
    char text[sizeof(sl_status)];
    snprintf(text, sizeof text, "cannot %s '%s': %s", doing, what, why);
    sl_nats_consumer_complain(c, text);
    sl_nats_consumer_doubt(c, SL_NATS_RETRY_MS);
}

static int gather(const char *data, size_t size, void *page) {
    sl_page_add(page, data, size);
    return 0;
}

/* Takes the body. The subject ends in `first` and `second`, where those are not NULL. */
static void ask(sl_nats_consumer *c, const char *api, const char *first, const char *second,
                json_t *body, step *next) {
    char subject[3 * sizeof(sl_text)];
    snprintf(subject, sizeof subject, "$JS.API.%s%s%s%s%s", api, first ? "." : "",
             first ? first : "", second ? "." : "", second ? second : "");
    sl_page page = {0};
    if (body && json_dump_callback(body, gather, &page, JSON_COMPACT) == 0 && !page.failed) {
        const size_t size = json_object_size(body) ? page.bytes.count : 0;
        c->setup.answered = next;
        sl_nats_ask(c->server, &c->setup,
                    (sl_nats_letter){subject, .payload = {page.bytes.items, size}});
    } else {
        give_up(c, "ask", subject, "out of memory");
    }
    sl_free(page.bytes.items);
    json_decref(body);
}

static int64_t limit_of(const json_t *config, const char *key, int64_t unit, int64_t most) {
    const json_int_t value = json_integer_value(json_object_get(config, key));
    return value > 0 ? SL_MIN(SL_MAX(value / unit, 1), most) : most;
}

static const char *fault_of(const sl_nats_consumer *c, const json_t *config) {
    const char *filter = sl_json_text(config, "filter_subject", "");
    if (*sl_json_text(config, "deliver_subject", "")) return "it pushes, and Sluice pulls";
    if (strcmp(sl_json_text(config, "ack_policy", ""), "explicit") != 0)
        return "its ack_policy is not explicit, so it could lose jobs";
    if (sl_json_flag(config, "headers_only", false)) return "it delivers only headers";
    if (!*filter && c->shares_stream)
        return "it has no filter_subject, so it would deliver results";
    if (*filter && strcmp(filter, subject_at(c, 0)) != 0)
        return "it reads another subject; give this source another 'consumer'";
    return NULL;
}

static void on_consumer(sl_nats_question *question, const json_t *answer, const sl_status *st) {
    sl_nats_consumer *c = consumer_of(question);
    const json_t *config = json_object_get(answer, "config");
    const char *fault = st->code != SL_OK ? st->text : fault_of(c, config);
    if (fault) {
        give_up(c, "use the consumer", c->name.text, fault);
        return;
    }
    c->ack_wait_ms = limit_of(config, "ack_wait", MILLION, INT32_MAX);
    c->most_batch = limit_of(config, "max_batch", 1, INT32_MAX);
    c->most_bytes = limit_of(config, "max_bytes", 1, INT32_MAX);
    c->pull_ms = limit_of(config, "max_expires", MILLION, PULL_MS);
    c->ready = true;
    if (!c->announced)
        sl_log(SL_LOG_INFO, "source '%s' takes jobs from %s, in the stream %s, as the consumer %s",
               c->source->name, subject_at(c, 0), c->stream.text, c->name.text);
    c->announced = true;
}

/* Workers bound what they hold, so JetStream's limit of 1,000 for all of them is lifted. */
static void on_consumer_sought(sl_nats_question *question, const json_t *answer,
                               const sl_status *st) {
    sl_nats_consumer *c = consumer_of(question);
    if (st->code != SL_NOT_FOUND) {
        on_consumer(question, answer, st);
        return;
    }
    ask(c, "CONSUMER.DURABLE.CREATE", c->stream.text, c->name.text,
        json_pack("{ss s{ss ss ss sI si}}", "stream_name", c->stream.text, "config", "durable_name",
                  c->name.text, "filter_subject", subject_at(c, 0), "ack_policy", "explicit",
                  "ack_wait", (json_int_t)sl_jobs_ack_wait_ns(c->source), "max_ack_pending", -1),
        on_consumer);
}

static step on_streams;

static void seek_next(sl_nats_consumer *c) {
    if (c->subjects_found == 2 + c->sinks.count)
        ask(c, "CONSUMER.INFO", c->stream.text, c->name.text, json_object(), on_consumer_sought);
    else
        ask(c, "STREAM.NAMES", NULL, NULL,
            json_pack("{ss}", "subject", subject_at(c, c->subjects_found)), on_streams);
}

static void found(sl_nats_consumer *c, const char *stream) {
    if (c->subjects_found++ == 0) {
        c->stream = (sl_text){""};
        sl_text_append(&c->stream, "%s", stream);
        c->shares_stream = false;
    } else {
        c->shares_stream |= strcmp(stream, c->stream.text) == 0;
    }
    seek_next(c);
}

static void on_stream_made(sl_nats_question *question, const json_t *answer, const sl_status *st) {
    sl_nats_consumer *c = consumer_of(question);
    const char *subject = subject_at(c, c->subjects_found);
    const char *name = sl_json_text(json_object_get(answer, "config"), "name", "");
    if (st->code != SL_OK) {
        give_up(c, "create a stream for", subject, st->text);
        return;
    }
    sl_log(SL_LOG_INFO, "created the stream %s for %s; it is on disk and has no limits", name,
           subject);
    found(c, name);
}

static void on_streams(sl_nats_question *question, const json_t *answer, const sl_status *st) {
    sl_nats_consumer *c = consumer_of(question);
    const char *subject = subject_at(c, c->subjects_found);
    const json_t *names = json_object_get(answer, "streams"), *first = json_array_get(names, 0);
    if (st->code != SL_OK || json_array_size(names) > 1) {
        give_up(c, "find the stream of", subject, st->code != SL_OK ? st->text : "it has several");
    } else if (json_is_string(first)) {
        found(c, json_string_value(first));
    } else {
        sl_text name = sl_nats_plain_name(subject);
        for (char *at = name.text; *at; at++) *at = (char)toupper(*at);
        ask(c, "STREAM.CREATE", name.text, NULL,
            json_pack("{ss s[s] ss}", "name", name.text, "subjects", subject, "storage", "file"),
            on_stream_made);
    }
}

void sl_nats_consumer_set_up(sl_nats_consumer *consumer) {
    consumer->subjects_found = 0;
    seek_next(consumer);
}
