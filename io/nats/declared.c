#include "io/nats/declared.h"

#include <string.h>

#include "io/nats/names.h"

static const int64_t second_ns = 1000000000;

static bool is_jetstream(const sl_endpoint *endpoint) {
    return strcmp(endpoint->kind, SL_JETSTREAM) == 0;
}

bool sl_graph_takes_jobs(const sl_graph *graph) {
    bool takes = false;
    SL_EACH (source, graph->sources) takes |= is_jetstream(source);
    SL_EACH (sink, graph->sinks) takes |= is_jetstream(sink);
    return takes;
}

sl_text sl_jobs_consumer(const char *pipeline, const sl_endpoint *source) {
    const char *given = sl_endpoint_get(source, "consumer");
    sl_text name = {""};
    sl_text_append(&name, "%s-%s", pipeline, source->name);
    return sl_nats_plain_name(given ? given : name.text);
}

sl_text sl_jobs_errors(const char *pipeline, const sl_endpoint *source) {
    const char *given = sl_endpoint_get(source, "errors");
    sl_text subject = {""};
    sl_text_append(&subject, given ? "%s" : SL_NATS_ERRORS, given ? given : pipeline);
    return subject;
}

int64_t sl_jobs_ack_wait_ns(const sl_endpoint *source) {
    const char *given = sl_endpoint_get(source, "ack_wait");
    int64_t wait_ns = 30 * second_ns;
    if (given) sl_parse_duration(given, &wait_ns, &(sl_status){0});
    return wait_ns;
}

static sl_code check_kind(const sl_endpoint *endpoint, sl_status *st) {
    if (is_jetstream(endpoint)) return SL_OK;
    return sl_fail(st, SL_INVALID_INPUT,
                   "a job is acknowledged once JetStream has its results, so with one source or "
                   "sink of the kind " SL_JETSTREAM " all must be");
}

/* What the pipeline writes there must not come back to it. */
static sl_code check_outlet(const sl_graph *graph, const char *subject, sl_status *st) {
    SL_TRY(sl_nats_check_subject(subject, false, st));
    SL_EACH (source, graph->sources) {
        if (is_jetstream(source) && sl_nats_matches(sl_endpoint_get(source, "subject"), subject))
            return sl_fail(st, SL_INVALID_INPUT, "source '%s' would take what goes to %s as jobs",
                           source->name, subject);
    }
    return SL_OK;
}

static sl_code check_source(const sl_graph *graph, const sl_endpoint *source, sl_status *st) {
    SL_TRY(check_kind(source, st));
    SL_TRY(sl_nats_check_subject(sl_endpoint_get(source, "subject"), true, st));
    const char *consumer = sl_endpoint_get(source, "consumer");
    if (consumer && (!*consumer || strcmp(consumer, sl_nats_plain_name(consumer).text) != 0))
        return sl_fail(st, SL_INVALID_INPUT,
                       "'consumer' must be 1 to %d letters, digits, '-' or '_'",
                       SL_NATS_NAME_BYTES);
    if (sl_jobs_ack_wait_ns(source) < second_ns)
        return sl_fail(st, SL_INVALID_INPUT, "'ack_wait' must be at least 1s");
    if (check_outlet(graph, sl_jobs_errors(graph->name, source).text, st) != SL_OK)
        return sl_context(st, "'errors'");
    SL_EACH (sink, graph->sinks) {
        if (sl_sink_takes(sink, source)) return SL_OK;
    }
    return sl_fail(st, SL_INVALID_INPUT, "no sink takes its results, which would be lost");
}

void sl_jobs_check(const sl_graph *graph, sl_problems *problems) {
    sl_status st;
    SL_EACH (source, graph->sources) {
        if (check_source(graph, source, &st) != SL_OK)
            sl_problem(problems, source->place, "source '%s': %s", source->name, st.text);
    }
    SL_EACH (sink, graph->sinks) {
        if (check_kind(sink, &st) != SL_OK ||
            check_outlet(graph, sl_endpoint_get(sink, "subject"), &st) != SL_OK)
            sl_problem(problems, sink->place, "sink '%s': %s", sink->name, st.text);
    }
}
