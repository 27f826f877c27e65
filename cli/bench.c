/* sluice bench: throughput and latency, in process or over the socket. */
#include <errno.h>
#include <inttypes.h>
#include <omp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <uv.h>

#include "cli/command.h"
#include "engine/log.h"
#include "io/bench/generator.h"

enum {
    ROWS_PER_CORE = 128,   /* open by default: enough for full batches of similar texts */
    BACKLOG = 4096,        /* requests open at a fixed rate */
    OPEN_BYTES = 64 << 20, /* of inputs, in either case */
    MAX_SECONDS = 100000000,
};

typedef struct {
    const char *connect, *pipeline, *warmup;
    sl_words inputs;
    int64_t concurrency, timeout_ns;
    double rate, seconds;
    bool json;
} settings;

static const sl_flag flags[] = {
    {"connect", SL_FLAG_TEXT, offsetof(settings, connect), "ADDR", NULL,
     "load a running server at HOST:PORT or unix:PATH instead of a TARGET"},
    {"pipeline", SL_FLAG_TEXT, offsetof(settings, pipeline), "NAME", NULL,
     "which pipeline, if the server has several"},
    {"input", SL_FLAG_TEXTS, offsetof(settings, inputs), "[NAME=]FILE", NULL,
     "text, a line per request, or an .npy array, sent whole each time; made up if left out"},
    {"concurrency", SL_FLAG_COUNT, offsetof(settings, concurrency), "N", NULL,
     "requests kept open; by default enough to keep every core busy"},
    {"rate", SL_FLAG_NUMBER, offsetof(settings, rate), "R", NULL,
     "send R requests a second instead, however fast the answers come"},
    {"timeout", SL_FLAG_DURATION, offsetof(settings, timeout_ns), "TIME", NULL,
     "give each request a deadline, and count the answers that meet it"},
    {"seconds", SL_FLAG_NUMBER, offsetof(settings, seconds), "S", "5", "how long to measure"},
    {"warmup", SL_FLAG_TEXT, offsetof(settings, warmup), "S", "1",
     "seconds of load before measuring; may be 0"},
    {"json", SL_FLAG_SWITCH, offsetof(settings, json), NULL, NULL, "print the result as JSON"},
    {0},
};

static int read_settings(const sl_invocation *call, sl_load *out_load) {
    const settings *given = call->settings;
    char *end;
    double warmup = strtod(given->warmup, &end);
    if ((call->operands.count > 0) == (given->connect != NULL))
        return sl_cli_wrong("give either a TARGET or --connect ADDR");
    if (given->concurrency > 0 && given->rate > 0)
        return sl_cli_wrong("give either --concurrency or --rate");
    if (given->concurrency > SL_MAX_OPEN)
        return sl_cli_wrong("--concurrency is at most %d", SL_MAX_OPEN);
    if (end == given->warmup || *end || !(warmup >= 0))
        return sl_cli_wrong("--warmup: '%s' is not a number of seconds", given->warmup);
    if (warmup + given->seconds > MAX_SECONDS)
        return sl_cli_wrong("--warmup and --seconds are at most %d together", MAX_SECONDS);
    *out_load = (sl_load){.max_open = given->concurrency,
                          .rate = given->rate,
                          .timeout_ns = given->timeout_ns,
                          .warmup_ns = (int64_t)(warmup * 1e9),
                          .measure_ns = (int64_t)SL_MAX(given->seconds * 1e9, 1)};
    return SL_EXIT_DONE;
}

static int64_t default_open(const sl_invocation *call, const sl_load *load,
                            const sl_workload *work) {
    int64_t cores = sl_cores_count(&call->scheduler.cores);
    if (cores == 0) cores = omp_get_num_procs();
    int64_t open = load->rate > 0 ? BACKLOG : cores * ROWS_PER_CORE / SL_MAX(work->rows, 1);
    return SL_MAX(SL_MIN(open, OPEN_BYTES / (work->bytes + 1)), 2 * cores);
}

static sl_text errors_text(const sl_load_report *report, bool json) {
    sl_text text = {""};
    for (sl_code code = SL_INVALID_INPUT; code <= SL_INTERNAL; code++)
        if (report->errors_by_code[code] > 0)
            sl_text_append(&text, json ? "%s\"%s\": %" PRIu64 : "%s%s %" PRIu64,
                           text.text[0] ? ", " : "", sl_code_name(code),
                           report->errors_by_code[code]);
    return text;
}

static void print_report(const sl_load_report *report, const sl_load *load, int64_t rows,
                         bool json) {
    double seconds = (double)report->elapsed_ns / 1e9, rate = (double)report->requests / seconds;
    double p50 = (double)sl_histogram_quantile(&report->latency_ns, 0.5) / 1e3;
    double p99 = (double)sl_histogram_quantile(&report->latency_ns, 0.99) / 1e3;
    double max = (double)report->latency_ns.max / 1e3;
    double on_time = (double)report->on_time / seconds;
    sl_text errors = errors_text(report, json);
    if (json) {
        printf("{\"requests_per_s\": %.3f, \"rows_per_s\": %.3f, "
               "\"latency_us\": {\"p50\": %.3f, \"p99\": %.3f, \"max\": %.3f}, "
               "\"requests\": %" PRIu64 ", \"errors\": %" PRIu64 ", \"seconds\": %.9g, "
               "\"concurrency\": %" PRId64 ", \"on_time_per_s\": %.3f, \"errors_by_code\": {%s}}\n",
               rate, rate * (double)rows, p50, p99, max, report->requests, report->errors, seconds,
               load->max_open, on_time, errors.text);
        return;
    }
    printf("requests    %" PRIu64 " in %.2f s, %s%" PRId64 " at a time\n", report->requests,
           seconds, load->rate > 0 ? "at most " : "", load->max_open);
    printf("throughput  %.1f requests/s, %.1f rows/s\n", rate, rate * (double)rows);
    printf("latency     p50 %.3f ms, p99 %.3f ms, max %.3f ms\n", p50 / 1e3, p99 / 1e3, max / 1e3);
    if (load->timeout_ns > 0) printf("on time     %.1f requests/s\n", on_time);
    printf("errors      %" PRIu64 "%s%s\n", report->errors, report->errors ? ": " : "",
           errors.text);
}

static int judge(const sl_load_report *report) {
    /* A few always fall due in the last instant. */
    if (report->unsent > 1 + (int64_t)report->requests / 100)
        sl_log(SL_LOG_WARNING, "the rate was not sustained: %" PRId64 " requests were never sent",
               report->unsent);
    if (report->unanswered > 0)
        sl_log(SL_LOG_WARNING, "%" PRId64 " requests were still open %d s after the end",
               report->unanswered, SL_DRAIN_S);
    if (fflush(stdout) != 0)
        sl_log(SL_LOG_ERROR, "cannot write standard output: %s", strerror(errno));
    else if (report->faults > 0)
        sl_log(SL_LOG_ERROR, "%" PRIu64 " requests failed; the first with %s: %s", report->faults,
               sl_code_name(report->first_fault.code), report->first_fault.text);
    else if (report->requests == 0 && report->errors > 0)
        sl_log(SL_LOG_ERROR, "no request was answered in time while measuring; raise --timeout");
    else if (report->requests == 0)
        sl_log(SL_LOG_ERROR, "no request was answered while measuring; raise --seconds");
    else
        return SL_EXIT_DONE;
    return SL_EXIT_FAILED;
}

static int measure(const sl_invocation *call, sl_bench_target *target, sl_load load) {
    const settings *given = call->settings;
    sl_workload workload;
    sl_load_report report;
    sl_status st;
    sl_code code = sl_workload_open(&workload, target->inputs, target->input_count,
                                    given->inputs.items, given->inputs.count, &st);
    if (code == SL_OK) {
        if (load.max_open == 0) load.max_open = default_open(call, &load, &workload);
        code = sl_generate_load(target, &workload, &load, &report, &st);
    }
    if (code == SL_OK) print_report(&report, &load, workload.rows, given->json);
    sl_workload_close(&workload);
    return code == SL_OK ? judge(&report) : sl_cli_fail(&st);
}

static int bench(const sl_invocation *call) {
    const settings *given = call->settings;
    const char *pipeline = given->pipeline ? given->pipeline : "";
    uv_loop_t *loop = uv_default_loop();
    sl_scheduler *scheduler = NULL;
    sl_bench_target *target = NULL;
    sl_load load = {0};
    int status = read_settings(call, &load);
    if (status == SL_EXIT_DONE && !given->connect) status = sl_cli_start(call, loop, &scheduler);
    if (status == SL_EXIT_DONE) {
        signal(SIGPIPE, SIG_IGN);
        sl_status st;
        sl_code code =
            scheduler
                ? sl_bench_target_local(sl_scheduler_service(scheduler), pipeline, &target, &st)
                : sl_bench_target_remote(loop, given->connect, pipeline, &target, &st);
        status = code == SL_OK ? measure(call, target, load) : sl_cli_fail(&st);
    }
    sl_scheduler_destroy(scheduler);
    if (target) target->destroy(target);
    uv_run(loop, UV_RUN_DEFAULT);
    uv_loop_close(loop);
    return status;
}

const sl_command sl_command_bench = {
    .name = "bench",
    .usage = "TARGET | --connect ADDR [--input [NAME=]FILE] [--concurrency N | --rate R]",
    .summary = "Measure throughput and latency, in process or over the socket",
    .max_operands = 1,
    .flags = flags,
    .settings_size = sizeof(settings),
    .loads = true,
    .computes = true,
    .main = bench,
};
