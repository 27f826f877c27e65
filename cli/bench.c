/* sluice bench: throughput and latency, in process, over the socket or over NATS. */
#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <uv.h>

#include "cli/file_flags.h"
#include "cli/nats_flags.h"
#include "engine/log.h"
#include "io/bench/generator.h"
#include "io/nats/names.h"
#include "io/net/token.h"

enum {
    ROWS_PER_CORE = 128,   /* open by default: enough for full batches of similar texts */
    BACKLOG = 4096,        /* requests open at a fixed rate */
    OPEN_PER_STREAM = 4,   /* so that a stream never waits for its sender */
    OPEN_BYTES = 64 << 20, /* of inputs, in any case */
    MAX_SECONDS = 100000000,
};

typedef struct {
    sl_file_choices choices;
    const char *connect, *token_file, *pipeline, *warmup, *chunk;
    sl_nats_access nats;
    int64_t concurrency, streams, timeout_ns;
    double rate, sample_rate, seconds;
    bool realtime, json;
} settings;

static const sl_flag flags[] = {
    {"connect", SL_FLAG_TEXT, offsetof(settings, connect), "ADDR", NULL,
     "load a running server at HOST:PORT or unix:PATH, or workers at nats://HOST:PORT, instead of "
     "a TARGET"},
    {"token-file", SL_FLAG_TEXT, offsetof(settings, token_file), "FILE", NULL,
     "holds that server's token; by default it is SLUICE_TOKEN, if that is set"},
    SL_NATS_FLAGS(offsetof(settings, nats)),
    {"pipeline", SL_FLAG_TEXT, offsetof(settings, pipeline), "NAME", NULL,
     "which pipeline, if the server has several"},
    {"input", SL_FLAG_TEXTS, SL_FILE_FLAG(files), "[NAME=]FILE", NULL,
     "lines, records or pictures, one per request; or an array or sound, sent whole or in chunks; "
     "made up if left out"},
    SL_FILE_FLAGS,
    {"concurrency", SL_FLAG_COUNT, offsetof(settings, concurrency), "N", NULL,
     "requests kept open; by default enough to keep every core busy"},
    {"rate", SL_FLAG_NUMBER, offsetof(settings, rate), "R", NULL,
     "send R requests a second instead, however fast the answers come"},
    {"streams", SL_FLAG_COUNT, offsetof(settings, streams), "N", NULL,
     "send the input's rows in chunks, as N streams that take turns"},
    {"realtime", SL_FLAG_SWITCH, offsetof(settings, realtime), NULL, NULL,
     "each stream sends at the pace of real time, and the lag is reported"},
    {"chunk", SL_FLAG_TEXT, offsetof(settings, chunk), "TIME|ROWS", NULL,
     "in one message of a stream; by default 20ms, or one row where the rows have no rate"},
    {"sample-rate", SL_FLAG_NUMBER, offsetof(settings, sample_rate), "HZ", NULL,
     "a stream's rows per second, where neither the pipeline nor the file states it"},
    {"timeout", SL_FLAG_DURATION, offsetof(settings, timeout_ns), "TIME", NULL,
     "give each request a deadline, and count the answers that meet it"},
    {"seconds", SL_FLAG_NUMBER, offsetof(settings, seconds), "S", "5", "how long to measure"},
    {"warmup", SL_FLAG_TEXT, offsetof(settings, warmup), "S", "1",
     "seconds of load before measuring; may be 0"},
    {"json", SL_FLAG_SWITCH, offsetof(settings, json), NULL, NULL, "print the result as JSON"},
    {0},
};

static int read_chunk(const char *text, sl_chunking *chunking) {
    char *end;
    sl_status st;
    int64_t rows = strtoll(text, &end, 10);
    if (!*end && rows > 0)
        chunking->rows = rows;
    else if (sl_parse_duration(text, &chunking->duration_ns, &st) != SL_OK ||
             chunking->duration_ns <= 0)
        return sl_cli_wrong("--chunk: '%s' is neither a time such as 20ms nor a number of rows",
                            text);
    return SL_EXIT_DONE;
}

static int read_streaming(const settings *given, sl_chunking *out_chunking) {
    if (given->streams == 0 && (given->realtime || given->chunk || given->sample_rate > 0))
        return sl_cli_wrong("--realtime, --chunk and --sample-rate need --streams N");
    if (given->realtime && (given->concurrency > 0 || given->rate > 0))
        return sl_cli_wrong("--realtime sets the pace; leave out --concurrency and --rate");
    if (given->streams > SL_MAX_OPEN) return sl_cli_wrong("--streams is at most %d", SL_MAX_OPEN);
    *out_chunking = (sl_chunking){.row_rate = given->sample_rate};
    return given->chunk ? read_chunk(given->chunk, out_chunking) : SL_EXIT_DONE;
}

static int read_settings(const sl_invocation *call, sl_load *out_load, sl_chunking *out_chunking) {
    const settings *given = call->settings;
    char *end;
    double warmup = strtod(given->warmup, &end);
    if ((call->operands.count > 0) == (given->connect != NULL))
        return sl_cli_wrong("give either a TARGET or --connect ADDR");
    const bool nats = given->connect && sl_nats_is_url(given->connect);
    if (given->token_file && (!given->connect || nats))
        return sl_cli_wrong("--token-file needs --connect ADDR, of a socket");
    if (sl_nats_flags_given(&given->nats) && !nats)
        return sl_cli_wrong("the --nats- flags need --connect nats://HOST:PORT");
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
                          .streams = given->streams,
                          .timeout_ns = given->timeout_ns,
                          .warmup_ns = (int64_t)(warmup * 1e9),
                          .measure_ns = (int64_t)SL_MAX(given->seconds * 1e9, 1)};
    return read_streaming(given, out_chunking);
}

static int64_t default_open(const sl_invocation *call, const sl_load *load,
                            const sl_workload *work) {
    int64_t cores = sl_cli_cores(call);
    int64_t open = load->rate > 0 ? BACKLOG : cores * ROWS_PER_CORE / SL_MAX(work->rows, 1);
    open = SL_MAX(open, SL_MIN(OPEN_PER_STREAM * load->streams, SL_MAX_OPEN));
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

/* What a run has measured, as both forms of the report give it. */
typedef struct {
    double seconds, requests_per_s, rows_per_s, on_time_per_s;
    double p50_us, p99_us, max_us;
} figures;

static figures figures_of(const sl_load_report *report, int64_t rows) {
    double seconds = (double)report->elapsed_ns / 1e9, rate = (double)report->requests / seconds;
    return (figures){.seconds = seconds,
                     .requests_per_s = rate,
                     .rows_per_s = rate * (double)rows,
                     .on_time_per_s = (double)report->on_time / seconds,
                     .p50_us = (double)sl_histogram_quantile(&report->latency_ns, 0.5) / 1e3,
                     .p99_us = (double)sl_histogram_quantile(&report->latency_ns, 0.99) / 1e3,
                     .max_us = (double)report->latency_ns.max / 1e3};
}

static void print_json(const sl_load_report *report, const sl_load *load, const sl_workload *work,
                       bool realtime) {
    figures f = figures_of(report, work->rows);
    sl_text latency = {""};
    sl_text_append(&latency, "{\"p50\": %.3f, \"p99\": %.3f, \"max\": %.3f}", f.p50_us, f.p99_us,
                   f.max_us);
    printf("{\"requests_per_s\": %.3f, \"rows_per_s\": %.3f, \"latency_us\": %s, "
           "\"requests\": %" PRIu64 ", \"errors\": %" PRIu64 ", \"seconds\": %.9g, "
           "\"concurrency\": %" PRId64 ", \"on_time_per_s\": %.3f, \"errors_by_code\": {%s}",
           f.requests_per_s, f.rows_per_s, latency.text, report->requests, report->errors,
           f.seconds, load->max_open, f.on_time_per_s, errors_text(report, true).text);
    if (load->streams > 0)
        printf(", \"streams\": %" PRId64 ", \"chunk_rows\": %" PRId64, load->streams, work->rows);
    if (work->row_rate > 0) printf(", \"times_realtime\": %.9g", f.rows_per_s / work->row_rate);
    if (realtime) printf(", \"lag_us\": %s", latency.text);
    printf("}\n");
}

static void print_text(const sl_load_report *report, const sl_load *load, const sl_workload *work,
                       bool realtime) {
    figures f = figures_of(report, work->rows);
    if (load->streams > 0) {
        printf("streams     %" PRId64 ", in chunks of %" PRId64 " row%s", load->streams, work->rows,
               work->rows == 1 ? "" : "s");
        if (work->row_rate > 0) printf(" (%.6g ms)", (double)work->rows / work->row_rate * 1e3);
        printf("\n");
    }
    printf("requests    %" PRIu64 " in %.2f s, %s%" PRId64 " at a time\n", report->requests,
           f.seconds, load->rate > 0 ? "at most " : "", load->max_open);
    printf("throughput  %.1f requests/s, %.1f rows/s", f.requests_per_s, f.rows_per_s);
    if (work->row_rate > 0) printf(", %.1f times real time", f.rows_per_s / work->row_rate);
    printf("\n%-12sp50 %.3f ms, p99 %.3f ms, max %.3f ms\n", realtime ? "lag" : "latency",
           f.p50_us / 1e3, f.p99_us / 1e3, f.max_us / 1e3);
    if (load->timeout_ns > 0) printf("on time     %.1f requests/s\n", f.on_time_per_s);
    printf("errors      %" PRIu64 "%s%s\n", report->errors, report->errors ? ": " : "",
           errors_text(report, false).text);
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

/* The streams take turns, so a fixed rate spreads them evenly over the time of one chunk. */
static sl_code pace_in_real_time(sl_load *load, const sl_workload *work, sl_status *st) {
    if (work->row_rate == 0)
        return sl_fail(st, SL_INVALID_INPUT,
                       "--realtime needs the input's rows per second; add --sample-rate, or give "
                       "the pipeline's input a sample_rate");
    load->rate = (double)load->streams * work->row_rate / (double)work->rows;
    return SL_OK;
}

static int measure(const sl_invocation *call, sl_bench_target *target, sl_load load,
                   const sl_chunking *chunking) {
    const settings *given = call->settings;
    sl_workload workload;
    sl_load_report report;
    sl_status st;
    sl_code code = sl_workload_open(&workload, target->inputs, target->input_count, &given->choices,
                                    load.streams > 0 ? chunking : NULL, &st);
    if (code == SL_OK && given->realtime) code = pace_in_real_time(&load, &workload, &st);
    if (code == SL_OK) {
        if (load.max_open == 0) load.max_open = default_open(call, &load, &workload);
        code = sl_generate_load(target, &workload, &load, &report, &st);
    }
    if (code == SL_OK)
        (given->json ? print_json : print_text)(&report, &load, &workload, given->realtime);
    int64_t bad_rows = workload.held.bad_rows;
    sl_workload_close(&workload);
    if (code != SL_OK) return sl_cli_fail(&st);
    int status = judge(&report);
    if (bad_rows == 0) return status;
    sl_log(SL_LOG_ERROR, "%" PRId64 " bad row%s left out", bad_rows,
           bad_rows == 1 ? " was" : "s were");
    return SL_EXIT_FAILED;
}

static sl_code open_target(const settings *given, uv_loop_t *loop, sl_scheduler *scheduler,
                           sl_bench_target **out_target, sl_status *st) {
    const char *pipeline = given->pipeline ? given->pipeline : "";
    if (scheduler)
        return sl_bench_target_local(sl_scheduler_service(scheduler), pipeline, out_target, st);
    sl_nats_access nats = given->nats;
    nats.url = given->connect;
    if (sl_nats_is_url(nats.url))
        return sl_bench_target_nats(loop, &nats, pipeline, out_target, st);
    char token[SL_MAX_TOKEN_BYTES + 1];
    SL_TRY(sl_token_read(given->token_file, token, st));
    return sl_bench_target_remote(loop, given->connect, token, pipeline, out_target, st);
}

static int bench(const sl_invocation *call) {
    const settings *given = call->settings;
    uv_loop_t *loop = uv_default_loop();
    sl_scheduler *scheduler = NULL;
    sl_bench_target *target = NULL;
    sl_load load = {0};
    sl_chunking chunking = {0};
    int status = read_settings(call, &load, &chunking);
    if (status == SL_EXIT_DONE && !given->connect) status = sl_cli_start(call, loop, &scheduler);
    if (status == SL_EXIT_DONE) {
        signal(SIGPIPE, SIG_IGN);
        sl_status st;
        sl_code code = open_target(given, loop, scheduler, &target, &st);
        status = code == SL_OK ? measure(call, target, load, &chunking) : sl_cli_fail(&st);
    }
    sl_scheduler_destroy(scheduler);
    if (target) target->destroy(target);
    uv_run(loop, UV_RUN_DEFAULT);
    uv_loop_close(loop);
    return status;
}

const sl_command sl_command_bench = {
    .name = "bench",
    .usage = "TARGET | --connect ADDR [--input [NAME=]FILE] [--concurrency N | --rate R] "
             "[--streams N [--realtime]]",
    .summary = "Measure throughput and latency, in process, over the socket or over NATS",
    .max_operands = 1,
    .flags = flags,
    .settings_size = sizeof(settings),
    .loads = true,
    .computes = true,
    .main = bench,
};
