/* Ties the link to the requests and the jobs, keeps their time, and ends them in order. */
#include "engine/alloc.h"
#include "engine/log.h"
#include "io/nats/declared.h"
#include "io/nats/inside.h"
#include "io/nats/names.h"

enum { TICK_MS = 100, STOPPING_TICK_MS = 10 };

static void follow_link(sl_nats_server *server) {
    const uint64_t before = server->state.connections;
    const sl_nats_state state = server->state = sl_nats_link_state(server->link);
    sl_nats_counts *counts = &server->counts;
    counts->connected = state.connected;
    counts->connections = state.connections;
    counts->messages_sent = state.sent;
    counts->bytes_sent = state.sent_bytes;
    counts->messages_received = state.received;
    counts->bytes_received = state.received_bytes;
    counts->messages_lost = state.lost;
    if (state.connections == before) return;
    if (before == 0)
        sl_log(SL_LOG_INFO, "answering on NATS at %s",
               sl_nats_url_text(server->settings.access.url).text);
    SL_EACH (consumer, server->consumers) sl_nats_consumer_doubt(consumer, 0);
}

static sl_nats_phase next_phase(sl_nats_server *server) {
    const bool late = sl_nats_now_ms(server) >= server->give_up_ms;
    if (server->phase == SL_NATS_STOPPING)
        return late || (server->state.hushed && TAILQ_EMPTY(&server->arriving)) ? SL_NATS_FINISHING
                                                                                : SL_NATS_STOPPING;
    if (server->phase != SL_NATS_FINISHING) return server->phase;
    const uint64_t held = server->counts.jobs_held;
    SL_EACH (consumer, server->consumers) {
        if (late) sl_nats_jobs_give_back(consumer);
    }
    if (held > server->counts.jobs_held)
        sl_log(SL_LOG_WARNING, "gave back %ju job(s) whose results JetStream has not confirmed",
               (uintmax_t)(held - server->counts.jobs_held));
    return server->open_requests || server->counts.jobs_held ? SL_NATS_FINISHING : SL_NATS_FINISHED;
}

static void on_change(void *context) {
    sl_nats_server *server = context;
    const sl_code failed = server->state.failure.code;
    follow_link(server);
    SL_EACH (consumer, server->consumers) sl_nats_consumer_advance(consumer);
    const sl_nats_phase before = server->phase;
    server->phase = next_phase(server);
    if (server->phase != before || server->state.failure.code != failed)
        server->changed(server->context);
}

static void on_tick(uv_timer_t *ticker) {
    sl_nats_server *server = ticker->data;
    on_change(server);
    sl_nats_questions_expire(server, sl_nats_now_ms(server));
    SL_EACH (consumer, server->consumers) sl_nats_jobs_tick(consumer);
}

static sl_code add_consumers(sl_nats_server *server, size_t pipeline, const sl_graph *graph,
                             sl_status *st) {
    sl_endpoint_list sources = graph->sources, sinks = graph->sinks;
    if (!sl_endpoints_keep(&sources, &server->region) ||
        !sl_endpoints_keep(&sinks, &server->region))
        return sl_no_memory(st);
    SL_EACH (source, sources) {
        SL_TRY(sl_nats_consumer_init(&server->consumers.items[server->consumers.count++], server,
                                     pipeline, source, &sinks, st));
    }
    return SL_OK;
}

static sl_code open_all(sl_nats_server *server, sl_status *st) {
    sl_service *service = server->service;
    const size_t pipelines = sl_service_count(service);
    size_t sources = 1;
    for (size_t i = 0; i < pipelines; i++)
        sources += service->plan(service, i)->graph->sources.count;
    server->consumers.items = sl_region_alloc(&server->region, sources, sizeof(sl_nats_consumer));
    server->listeners.items =
        sl_region_alloc(&server->region, 2 + 2 * pipelines + sources, sizeof(sl_nats_listener *));
    if (!server->consumers.items || !server->listeners.items) return sl_no_memory(st);
    sl_nats_questions_init(server);
    SL_TRY(sl_nats_open_doors(server, st));
    for (size_t i = 0; i < pipelines; i++) {
        const sl_graph *graph = service->plan(service, i)->graph;
        if (sl_graph_takes_jobs(graph)) SL_TRY(add_consumers(server, i, graph, st));
    }
    const sl_nats_link_settings settings = {service->loop,           server->settings.access,
                                            server->listeners.items, server->listeners.count,
                                            .changed = on_change,    .context = server};
    return sl_nats_link_open(&settings, &server->link, st);
}

sl_code sl_nats_server_start(sl_service *service, sl_stats *stats, const sl_nats_settings *settings,
                             void (*changed)(void *context), void *context,
                             sl_nats_server **out_server, sl_status *st) {
    sl_nats_server *server = *out_server = sl_alloc(sizeof *server);
    if (!server) return sl_no_memory(st);
    *server = (sl_nats_server){service, stats, *settings, .changed = changed, .context = context};
    TAILQ_INIT(&server->arriving);
    uv_timer_init(service->loop, &server->ticker);
    server->ticker.data = server;
    SL_TRY(open_all(server, st));
    stats->nats = &server->counts;
    uv_timer_start(&server->ticker, on_tick, TICK_MS, TICK_MS);
    return SL_OK;
}

void sl_nats_server_stop(sl_nats_server *server, int64_t timeout_ns) {
    server->give_up_ms = sl_nats_now_ms(server) + (uint64_t)timeout_ns / 1000000;
    if (server->phase != SL_NATS_SERVING) return;
    server->phase = SL_NATS_STOPPING;
    sl_nats_link_hush(server->link);
    uv_timer_start(&server->ticker, on_tick, 0, STOPPING_TICK_MS);
}

sl_nats_phase sl_nats_server_phase(const sl_nats_server *server) { return server->phase; }

sl_code sl_nats_server_failure(const sl_nats_server *server, sl_status *st) {
    *st = server->state.failure;
    return st->code;
}

static void on_closed(uv_handle_t *ticker) {
    sl_nats_server *server = ticker->data;
    sl_region_deinit(&server->region);
    sl_free(server);
}

void sl_nats_server_destroy(sl_nats_server *server) {
    if (!server) return;
    sl_nats_link_close(server->link);
    server->service->forget(server->service, &server->client);
    SL_EACH (consumer, server->consumers)
        server->service->forget(server->service, &consumer->client);
    server->stats->nats = NULL;
    uv_close((uv_handle_t *)&server->ticker, on_closed);
}
