/* sluice serve: answers requests and runs sources until a signal, then drains. SIGHUP reloads. */
#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/reload.h"
#include "cli/serve_http.h"
#include "cli/tracing.h"
#include "engine/alloc.h"
#include "engine/log.h"
#include "io/endpoints/check.h"
#include "io/endpoints/endpoints.h"
#include "io/nats/declared.h"
#include "io/stats/history.h"

/* Requests that the drain timeout cuts off get an error, which needs this long to leave. */
static const int64_t last_flush_ns = 250000000;
/* Descriptors that are not connections: standard streams, the loop's, and libraries'. */
enum { OTHER_DESCRIPTORS = 32 };
static const int watched_signals[] = {SIGINT, SIGTERM, SIGHUP};

typedef struct {
    const sl_serve_settings *settings;
    uv_loop_t loop;
    sl_scheduler *scheduler;
    sl_reloader reloader;
    sl_budget budget;
    sl_stats stats;
    sl_token_guard guard;
    sl_rpc_server *server; /* these two are NULL once closed */
    sl_http_server *http;
    sl_endpoints *endpoints; /* NULL if no pipeline has sources */
    sl_nats_server *nats;    /* or NULL */
    bool ends_with_sources, failed;
    bool reading, answering; /* what a drain still waits for */
    uv_signal_t signals[SL_COUNT_OF(watched_signals)];
    enum { SERVING, DRAINING, CLOSING, CLOSED } phase;
    int64_t signalled_ns, allowed_ns; /* when the drain began, and how long it may take */
} serving;

static void raise_descriptor_limit(int64_t connections) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
    struct rlimit raised = {limit.rlim_max, limit.rlim_max};
    if (setrlimit(RLIMIT_NOFILE, &raised) == 0) limit = raised;
    if (limit.rlim_cur < (rlim_t)connections + OTHER_DESCRIPTORS)
        sl_log(SL_LOG_WARNING,
               "the limit of %ju open files is too low for %" PRId64 " connections; see ulimit -Hn",
               (uintmax_t)limit.rlim_cur, connections);
}

static void note_closed(serving *s, size_t cut_off) {
    if (cut_off > 0)
        sl_log(SL_LOG_WARNING, "closed %zu connection(s) that had replies left to read", cut_off);
    if (s->server || s->http) return;
    s->phase = CLOSED;
    uv_stop(&s->loop);
}

static void on_socket_closed(void *context, size_t cut_off) {
    ((serving *)context)->server = NULL;
    note_closed(context, cut_off);
}

static void on_http_closed(void *context, size_t cut_off) {
    ((serving *)context)->http = NULL;
    note_closed(context, cut_off);
}

static int64_t time_left_ns(const serving *s) {
    return SL_MAX(s->allowed_ns - (sl_now_ns() - s->signalled_ns), 0);
}

static void close_server(serving *s) {
    const int64_t left_ns = SL_MAX(time_left_ns(s), last_flush_ns);
    s->phase = CLOSING;
    if (s->server) sl_rpc_server_close(s->server, left_ns, on_socket_closed, s);
    if (s->http) sl_http_server_close(s->http, left_ns, on_http_closed, s);
}

static sl_nats_phase nats_phase(const serving *s) {
    return s->nats ? sl_nats_server_phase(s->nats) : SL_NATS_FINISHED;
}

static void close_if_drained(serving *s) {
    if (s->phase == DRAINING && !s->reading && !s->answering && nats_phase(s) == SL_NATS_FINISHED)
        close_server(s);
}

static void on_drained(void *context, size_t cut_off) {
    serving *s = context;
    if (cut_off > 0)
        sl_log(SL_LOG_WARNING, "the drain was cut short: %zu request(s) got 'unavailable'",
               cut_off);
    s->answering = false;
    close_if_drained(s);
}

/* A second call cuts it short. */
static void drain(serving *s) {
    sl_reloader_stop(&s->reloader);
    bool first = s->phase == SERVING;
    s->signalled_ns = sl_now_ns();
    s->allowed_ns = first ? s->settings->drain_ns : 0;
    if (first) {
        s->phase = DRAINING;
        sl_rpc_server_stop_listening(s->server);
        if (s->http) sl_http_server_drain(s->http);
    }
    if (s->phase == CLOSING) close_server(s);
    if (s->phase != DRAINING) return;
    if (s->reading) sl_endpoints_stop(s->endpoints, s->allowed_ns);
    s->answering = true;
    if (s->nats) sl_nats_server_stop(s->nats, s->allowed_ns);
    if (nats_phase(s) != SL_NATS_STOPPING)
        sl_scheduler_drain(s->scheduler, s->allowed_ns, on_drained, s);
}

/* The scheduler drains only once NATS sends nothing more, so that a worker leaves unnoticed. */
static void on_nats_changed(void *context) {
    serving *s = context;
    sl_status st;
    if (!s->failed && sl_nats_server_failure(s->nats, &st) != SL_OK) {
        s->failed = true;
        sl_cli_fail(&st);
        if (s->phase == SERVING) drain(s);
    }
    if (nats_phase(s) == SL_NATS_FINISHING)
        sl_scheduler_drain(s->scheduler, time_left_ns(s), on_drained, s);
    else
        close_if_drained(s);
}

static void on_sources_ended(void *context) {
    serving *s = context;
    s->reading = false;
    if (s->phase == SERVING && s->ends_with_sources)
        drain(s);
    else
        close_if_drained(s);
}

static void on_signal(uv_signal_t *handle, int number) {
    serving *s = handle->data;
    if (number == SIGHUP) {
        sl_reloader_start(&s->reloader);
        return;
    }
    bool first = s->phase == SERVING;
    drain(s);
    if (first) sl_log(SL_LOG_INFO, "draining; a second signal cuts it short");
}

/* Returns the exit status that the sources and sinks of all pipelines earn. */
static int survey_endpoints(serving *s, size_t pipelines, bool listens) {
    sl_service *service = sl_scheduler_service(s->scheduler);
    sl_plan **plans = sl_calloc(pipelines, sizeof(sl_plan *));
    if (!plans) return sl_cli_fail(&(sl_status){SL_NO_MEMORY, "out of memory"});
    const bool nats = s->settings->nats.url != NULL;
    sl_problems problems = {0};
    size_t fed = 0;
    for (size_t i = 0; i < pipelines; i++) {
        plans[i] = service->plan(service, i);
        const sl_graph *graph = plans[i]->graph;
        const bool takes_jobs = sl_graph_takes_jobs(graph);
        fed += graph->sources.count > 0 && !takes_jobs;
        if (takes_jobs && !nats)
            sl_problem(&problems, graph->sources.items->place, "jobs need --nats URL");
    }
    s->reading = fed > 0;
    s->ends_with_sources = !nats && (fed == pipelines || !listens);
    sl_endpoints_check(plans, pipelines, &problems);
    sl_free(plans);
    return sl_cli_report(&problems);
}

static sl_code start_endpoints(serving *s, sl_status *st) {
    return sl_endpoints_start(sl_scheduler_service(s->scheduler), sl_cli_cores(s->reloader.call),
                              on_sources_ended, s, &s->endpoints, st);
}

static sl_code start_nats(serving *s, sl_status *st) {
    const sl_nats_settings settings = sl_serve_nats_settings(s->settings);
    s->reloader.keeps_names = true;
    return sl_nats_server_start(sl_scheduler_service(s->scheduler), &s->stats, &settings,
                                on_nats_changed, s, &s->nats, st);
}

static sl_code watch_signals(serving *s, sl_status *st) {
    for (size_t i = 0; i < SL_COUNT_OF(watched_signals); i++) {
        int error = uv_signal_init(&s->loop, &s->signals[i]);
        if (!error) {
            s->signals[i].data = s;
            error = uv_signal_start(&s->signals[i], on_signal, watched_signals[i]);
        }
        if (error) return sl_fail(st, SL_IO, "cannot watch signals: %s", uv_strerror(error));
    }
    sl_reload_hold_signal(false);
    return SL_OK;
}

/* Closing a handle restores the signal's default, by which a late one would spoil the exit. */
static void ignore_signals(serving *s) {
    sl_reload_hold_signal(true);
    for (size_t i = 0; i < SL_COUNT_OF(watched_signals); i++) {
        if (s->signals[i].data) uv_close((uv_handle_t *)&s->signals[i], NULL);
        signal(watched_signals[i], SIG_IGN);
    }
}

static sl_code listen_on(serving *s, sl_address *address, sl_status *st) {
    if (!address) {
        if (s->http) sl_log(SL_LOG_INFO, "ready");
        if (!s->http && !s->reading && !s->settings->nats.url)
            sl_log(SL_LOG_WARNING, "--listen is off, and so is HTTP: no request can arrive");
        return SL_OK;
    }
    SL_TRY(sl_rpc_server_listen(s->server, address, st));
    sl_text text = sl_address_text(address);
    if (!sl_address_is_private(address))
        sl_log(SL_LOG_WARNING, "%s reaches beyond loopback %s", text.text,
               s->guard.set ? "without encryption, so the token travels as plain text"
                            : "without a token or encryption; set SLUICE_TOKEN or --token-file");
    sl_log(SL_LOG_INFO, "listening on %s", text.text);
    return SL_OK;
}

static void log_totals(sl_service *service) {
    const sl_plan *plan;
    for (size_t i = 0; (plan = service->plan(service, i)); i++) {
        sl_counters c = service->counters(service, i);
        sl_log(SL_LOG_INFO,
               "'%s' accepted %" PRIu64 ": %" PRIu64 " answered, %" PRIu64 " failed, %" PRIu64
               " dropped",
               plan->graph->name, c.accepted, c.answered, c.failed, c.dropped);
    }
}

static sl_code run_server(serving *s, sl_address *address, sl_status *st) {
    sl_service *service = sl_scheduler_service(s->scheduler);
    sl_budget_init(&s->budget, &s->loop, service->buffer_limit_bytes);
    sl_history *history = sl_history_create(service);
    s->stats = (sl_stats){service, &s->budget, .history = history};
    s->server =
        sl_rpc_server_create(service, &s->budget, &s->stats, &s->guard, &s->settings->limits);
    sl_code code = s->server && history ? sl_reloader_open(&s->reloader, st) : sl_no_memory(st);
    if (code == SL_OK) code = watch_signals(s, st);
    if (code == SL_OK && s->http) sl_http_server_attach(s->http, &s->stats, &s->budget);
    if (code == SL_OK) code = listen_on(s, address, st);
    if (code == SL_OK && s->reading) code = start_endpoints(s, st);
    if (code == SL_OK && s->settings->nats.url) code = start_nats(s, st);
    if (s->server) {
        if (code != SL_OK) close_server(s);
        uv_run(&s->loop, UV_RUN_DEFAULT);
    }
    ignore_signals(s);
    sl_nats_server_destroy(s->nats);
    if (code == SL_OK) log_totals(service);
    sl_history_destroy(history);
    sl_budget_close(&s->budget);
    return code;
}

static int start(serving *s, sl_invocation *call, bool listens) {
    sl_status st;
    const sl_serve_settings *settings = s->settings;
    if (sl_serve_open_http(settings, &s->guard, &s->loop, &s->http, &st) != SL_OK)
        return sl_cli_fail(&st);
    /* An address that was asked for may have port 0, and a probe needs the real one while loading.
     * Otherwise a target's problems come first. */
    if (settings->http) sl_serve_announce_http(&st);
    int transports = listens + (s->http != NULL);
    if (transports > 0)
        raise_descriptor_limit(sl_dim_mul(NULL, settings->limits.max_connections, transports));
    if (s->http) call->target.amend = sl_http_amend_graph;
    int status = s->http ? sl_serve_start_answering(call, &s->loop, &s->scheduler)
                         : sl_cli_start(call, &s->loop, &s->scheduler);
    s->reloader = (sl_reloader){call, s->scheduler, settings->drain_ns};
    if (status == SL_EXIT_DONE)
        status = survey_endpoints(s, call->operands.count, listens || (s->http && settings->http));
    if (status == SL_EXIT_DONE && !settings->http) sl_serve_announce_http(&st);
    return status;
}

static int serve(const sl_invocation *given) {
    sl_invocation call = *given;
    serving s = {.settings = call.settings};
    int status = sl_serve_check_settings(s.settings);
    if (status != SL_EXIT_DONE) return status;
    sl_status st;
    sl_address address;
    bool listens = strcmp(s.settings->listen, "off") != 0;
    if (listens && sl_address_parse(s.settings->listen, &address, &st) != SL_OK)
        return sl_cli_wrong("--listen: %s", st.text);
    if (sl_token_guard_init(&s.guard, s.settings->token_file, &st) != SL_OK)
        return sl_cli_fail(&st);

    signal(SIGPIPE, SIG_IGN);
    int error = uv_loop_init(&s.loop);
    if (error) {
        sl_status_set(&st, SL_IO, "cannot start the event loop: %s", uv_strerror(error));
        return sl_cli_fail(&st);
    }
    status = start(&s, &call, listens);
    if (status == SL_EXIT_DONE && run_server(&s, listens ? &address : NULL, &st) != SL_OK)
        status = sl_cli_fail(&st);
    if (s.http) { /* it never became ready */
        close_server(&s);
        uv_run(&s.loop, UV_RUN_DEFAULT);
    }
    if (s.failed || (s.endpoints && sl_endpoints_failed(s.endpoints))) status = SL_EXIT_FAILED;
    sl_endpoints_destroy(s.endpoints);
    bool still_loading = !sl_reloader_close(&s.reloader);
    sl_scheduler_destroy(s.scheduler);
    uv_run(&s.loop, UV_RUN_DEFAULT);
    if (still_loading)
        _exit(sl_cli_end_trace(&call, fflush(stdout) == 0 ? status : SL_EXIT_FAILED));
    uv_loop_close(&s.loop);
    return status;
}

const sl_command sl_command_serve = {
    .name = "serve",
    .usage = "TARGET...",
    .summary =
        "Serve pipelines over a socket, HTTP and NATS until SIGINT or SIGTERM; SIGHUP reloads",
    .min_operands = 1,
    .max_operands = SIZE_MAX,
    .flags = sl_serve_flags,
    .settings_size = sizeof(sl_serve_settings),
    .loads = true,
    .computes = true,
    .reloads = true,
    .main = serve,
};
