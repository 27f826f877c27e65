/* Replies only take notes and stop the loop; requests are sent between its turns, so that those
 * freed by one turn go out together. */
#include "io/bench/generator.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/timerfd.h>
#include <unistd.h>
#include <uv.h>

#include "engine/alloc.h"

#define SECOND_NS INT64_C(1000000000)
enum { SENDS_PER_TIMEOUT = 100, MOST_GATHER_NS = 2000000 };

typedef struct {
    sl_bench_target *target;
    sl_workload *workload;
    const sl_load *load;
    sl_load_report *report;
    int64_t start_ns, measure_from_ns, end_ns;
    int64_t sent;

    int64_t *due_ns;     /* by tag; 0 while the tag is free */
    uint32_t *free_tags; /* the first max_open - open of them */
    int64_t open;

    /* libuv's own timers count whole milliseconds, which would show in every latency. */
    int alarm_fd;
    int64_t alarm_ns;
    uv_poll_t alarm;
    bool closed;
} generator;

static void count_error(generator *g, const sl_status *st) {
    sl_load_report *report = g->report;
    sl_code code = SL_INVALID_INPUT;
    while (code < SL_INTERNAL && strcmp(sl_code_name(code), sl_code_name(st->code)) != 0) code++;
    report->errors++;
    report->errors_by_code[code]++;
    bool shed = code == SL_DEADLINE || code == SL_OVERLOADED || code == SL_DROPPED ||
                code == SL_STREAM_RESET;
    if (!(shed && g->load->timeout_ns > 0) && report->faults++ == 0) report->first_fault = *st;
}

static void on_reply(void *context, uint32_t tag, const sl_status *st) {
    generator *g = context;
    sl_load_report *report = g->report;
    if (tag >= g->load->max_open || g->due_ns[tag] == 0) return;
    int64_t now_ns = sl_now_ns();
    if (st->code != SL_OK) {
        count_error(g, st);
    } else if (now_ns >= g->measure_from_ns) {
        int64_t latency_ns = now_ns - g->due_ns[tag], timeout_ns = g->load->timeout_ns;
        sl_histogram_add(&report->latency_ns, latency_ns);
        /* Where one request takes longer than was allowed, measuring lasts until its answer. */
        if (report->requests == 0) g->end_ns = SL_MAX(g->end_ns, now_ns);
        report->requests += now_ns <= g->end_ns;
        report->on_time += now_ns <= g->end_ns && (timeout_ns == 0 || latency_ns <= timeout_ns);
    }
    g->due_ns[tag] = 0;
    g->free_tags[g->load->max_open - g->open--] = tag;
    uv_stop(g->target->loop);
}

static void on_alarm(uv_poll_t *alarm, int status, int events) {
    (void)status, (void)events;
    uv_stop(alarm->loop);
}

/* Setting the alarm anew also silences it. */
static void wait_until(generator *g, int64_t time_ns) {
    if (time_ns != g->alarm_ns) {
        int64_t wait_ns = SL_MAX(time_ns - sl_now_ns(), 1);
        struct itimerspec when = {.it_value = {wait_ns / SECOND_NS, wait_ns % SECOND_NS}};
        timerfd_settime(g->alarm_fd, 0, &when, NULL);
        g->alarm_ns = time_ns;
    }
    uv_run(g->target->loop, UV_RUN_ONCE);
}

/* When the next request is due at a fixed rate; never later than the end. */
static int64_t next_due_ns(const generator *g) {
    double offset_ns = (double)g->sent / g->load->rate * 1e9;
    return g->start_ns + (int64_t)fmin(offset_ns, (double)(g->end_ns - g->start_ns));
}

/* Requests that fall due within a small part of their timeout go out together: a wake-up for each
 * would take a share of the cores from a server beside it. The delay counts as latency. */
static int64_t next_send_ns(const generator *g, int64_t now_ns) {
    int64_t gather_ns = SL_MIN(g->load->timeout_ns / SENDS_PER_TIMEOUT, MOST_GATHER_NS);
    return SL_MAX(next_due_ns(g), now_ns + gather_ns);
}

/* A request that is sent late has that much less time, but never 0, which would mean no limit. */
static int64_t time_left_ns(const generator *g, int64_t due_ns, int64_t now_ns) {
    int64_t timeout_ns = g->load->timeout_ns;
    return timeout_ns > 0 ? SL_MAX(timeout_ns - SL_MAX(now_ns - due_ns, 0), 1000) : 0;
}

/* Each stream goes through the records in order, from a place of its own. */
static sl_code send_next(generator *g, int64_t timeout_ns, uint32_t tag, sl_status *st) {
    int64_t number = g->sent++, streams = g->load->streams;
    sl_rpc_options options = {.timeout_ns = timeout_ns};
    char key[24];
    if (streams > 0) {
        int64_t stream = number % streams;
        options.stream = (sl_string){key, (size_t)snprintf(key, sizeof key, "%" PRId64, stream)};
        number = number / streams + stream * g->workload->records / streams;
    }
    return g->target->send(g->target, sl_workload_request(g->workload, number), &options, tag, st);
}

static sl_code send_due(generator *g, int64_t now_ns, sl_status *st) {
    /* Counted ahead, since replies from inside `send` would otherwise keep this going. */
    for (int64_t room = g->load->max_open - g->open; room > 0; room--) {
        int64_t due_ns = g->load->rate > 0 ? next_due_ns(g) : sl_now_ns();
        if (g->load->rate > 0 && due_ns > now_ns) break;
        uint32_t tag = g->free_tags[g->load->max_open - ++g->open];
        g->due_ns[tag] = due_ns;
        SL_TRY(send_next(g, time_left_ns(g, due_ns, now_ns), tag, st));
    }
    return SL_OK;
}

static sl_code generate(generator *g, sl_status *st) {
    const sl_load *load = g->load;
    const sl_status *failure = &g->target->failure;
    g->start_ns = sl_now_ns();
    g->measure_from_ns = g->start_ns + load->warmup_ns;
    g->end_ns = g->measure_from_ns + load->measure_ns;
    for (int64_t now_ns; failure->code == SL_OK && (now_ns = sl_now_ns()) < g->end_ns;) {
        SL_TRY(send_due(g, now_ns, st));
        wait_until(g, load->rate > 0 && g->open < load->max_open ? next_send_ns(g, now_ns)
                                                                 : g->end_ns);
    }
    double due = load->rate * (double)(g->end_ns - g->start_ns) / 1e9;
    g->report->unsent = SL_MAX((int64_t)fmin(due, 1e18) - g->sent, 0);
    int64_t give_up_ns = g->end_ns + SL_DRAIN_S * SECOND_NS;
    while (failure->code == SL_OK && g->open > 0 && sl_now_ns() < give_up_ns)
        wait_until(g, give_up_ns);
    g->report->unanswered = g->open;
    g->report->elapsed_ns = g->end_ns - g->measure_from_ns;
    *st = *failure;
    return st->code;
}

static void on_closed(uv_handle_t *alarm) {
    SL_CONTAINER_OF(alarm, generator, alarm)->closed = true;
}

static sl_code generate_with_alarm(generator *g, sl_status *st) {
    g->alarm_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    int error = g->alarm_fd < 0 ? -errno : uv_poll_init(g->target->loop, &g->alarm, g->alarm_fd);
    sl_code code;
    if (error) {
        code = sl_fail(st, SL_IO, "cannot create a timer: %s", uv_strerror(error));
    } else {
        uv_poll_start(&g->alarm, UV_READABLE, on_alarm);
        g->target->replied = on_reply;
        g->target->context = g;
        code = generate(g, st);
        g->target->replied = NULL;
        uv_close((uv_handle_t *)&g->alarm, on_closed);
        while (!g->closed) uv_run(g->target->loop, UV_RUN_NOWAIT);
    }
    if (g->alarm_fd >= 0) close(g->alarm_fd);
    return code;
}

sl_code sl_generate_load(sl_bench_target *target, sl_workload *workload, const sl_load *load,
                         sl_load_report *out_report, sl_status *st) {
    memset(out_report, 0, sizeof *out_report);
    generator g = {.target = target,
                   .workload = workload,
                   .load = load,
                   .report = out_report,
                   .due_ns = sl_calloc((size_t)load->max_open, sizeof *g.due_ns),
                   .free_tags = sl_calloc((size_t)load->max_open, sizeof *g.free_tags)};
    for (uint32_t tag = 0; g.free_tags && tag < load->max_open; tag++) g.free_tags[tag] = tag;
    sl_code code = g.due_ns && g.free_tags ? generate_with_alarm(&g, st) : sl_no_memory(st);
    sl_free(g.due_ns);
    sl_free(g.free_tags);
    return code;
}
