/* Prometheus' text format, in which all samples of one metric stand together. */
#include <inttypes.h>
#include <string.h>

#include "io/stats/figures.h"
#include "io/stats/histograms.h"
#include "io/stats/process.h"

/* The metric that is being written, and what its next sample is about. */
typedef struct {
    sl_page *page;
    const sl_stats *stats;
    const char *metric;
    const sl_plan *plan; /* NULL where it is about no pipeline */
    size_t pipeline;
    const sl_stage *stage; /* likewise */
    size_t stage_index;
} writer;

static void announce_as(writer *w, const char *type, const char *metric, const char *help) {
    *w = (writer){w->page, w->stats, metric};
    sl_page_print(w->page, "# HELP %s %s\n# TYPE %s %s\n", metric, help, metric, type);
}

static void announce(writer *w, const char *metric, const char *help) {
    bool counts = strcmp(strrchr(metric, '_'), "_total") == 0;
    announce_as(w, counts ? "counter" : "gauge", metric, help);
}

/* These two step from an announcement through all pipelines, or all their stages. */
static bool next_pipeline(writer *w) {
    w->pipeline += w->plan != NULL;
    w->plan = w->stats->service->plan(w->stats->service, w->pipeline);
    return w->plan != NULL;
}

static bool next_stage(writer *w) {
    if (!w->plan || ++w->stage_index == w->plan->stages.count) {
        if (!next_pipeline(w)) return false;
        w->stage_index = 0;
    }
    w->stage = &w->plan->stages.items[w->stage_index];
    return true;
}

static void write_escaped(sl_page *page, const char *value) {
    for (;; value++) {
        size_t plain = strcspn(value, "\\\"\n");
        sl_page_utf8(page, (sl_string){value, plain});
        value += plain;
        if (!*value) return;
        sl_page_print(page, "\\%c", *value == '\n' ? 'n' : *value);
    }
}

/* Up to the value. `label` may be NULL; it follows those of the pipeline and the stage. */
static void begin_sample(const writer *w, const char *suffix, const char *label, const char *text) {
    const char *const labels[][2] = {
        {w->plan ? "pipeline" : NULL, w->plan ? w->plan->graph->name : NULL},
        {w->stage ? "stage" : NULL, w->stage ? w->stage->name : NULL},
        {label, text}};
    bool any = false;
    sl_page_print(w->page, "%s%s", w->metric, suffix);
    for (size_t i = 0; i < SL_COUNT_OF(labels); i++) {
        if (!labels[i][0]) continue;
        sl_page_print(w->page, "%c%s=\"", any ? ',' : '{', labels[i][0]);
        write_escaped(w->page, labels[i][1]);
        sl_page_word(w->page, "\"");
        any = true;
    }
    sl_page_word(w->page, any ? "} " : " ");
}

static void end_with_count(const writer *w, uint64_t count) {
    sl_page_print(w->page, "%" PRIu64 "\n", count);
}

static void end_with_real(const writer *w, double value) {
    sl_page_print(w->page, "%.15g\n", value);
}

static void write_count(const writer *w, uint64_t count) {
    begin_sample(w, "", NULL, NULL);
    end_with_count(w, count);
}

static void write_real(const writer *w, double value) {
    begin_sample(w, "", NULL, NULL);
    end_with_real(w, value);
}

/* The bounds and the sum are divided by `unit`. */
static void write_histogram(const writer *w, sl_buckets buckets, double unit) {
    for (size_t i = 0; i < buckets.size; i++) {
        sl_text bound = {""};
        sl_text_append(&bound, "%g", (double)buckets.bounds[i] / unit);
        begin_sample(w, "_bucket", "le", bound.text);
        end_with_count(w, buckets.up_to[i]);
    }
    begin_sample(w, "_bucket", "le", "+Inf");
    end_with_count(w, buckets.count);
    begin_sample(w, "_sum", NULL, NULL);
    end_with_real(w, buckets.sum / unit);
    begin_sample(w, "_count", NULL, NULL);
    end_with_count(w, buckets.count);
}

static void write_figures(writer *w, const sl_figure *figure, const void *counts) {
    for (; figure->key; figure++) {
        announce(w, figure->metric, figure->help);
        write_count(w, sl_figure_read(figure, counts));
    }
}

static void write_pipelines(writer *w) {
    sl_service *service = w->stats->service;
    for (const sl_figure *figure = sl_pipeline_figures; figure->key; figure++) {
        announce(w, figure->metric, figure->help);
        while (next_pipeline(w)) {
            sl_counters counts = service->counters(service, w->pipeline);
            write_count(w, sl_figure_read(figure, &counts));
        }
    }
    announce_as(w, "histogram", "sluice_request_duration_seconds",
                "Time from submission to answer, of requests that succeeded.");
    while (next_pipeline(w))
        write_histogram(w, sl_latency_buckets(service->latency(service, w->pipeline)), 1e9);
}

static void write_outcomes(writer *w) {
    sl_service *service = w->stats->service;
    announce(w, "sluice_request_computing_seconds_total",
             "The part of their durations that requests spent in batches.");
    while (next_pipeline(w))
        write_real(w, (double)service->counters(service, w->pipeline).computing_ns / 1e9);
    announce(w, "sluice_request_errors_total",
             "Requests that failed or were dropped, by their error's code.");
    while (next_pipeline(w)) {
        sl_counters counts = service->counters(service, w->pipeline);
        for (int code = SL_OK + 1; code < SL_WIRE_CODES; code++) {
            begin_sample(w, "", "code", sl_code_name((sl_code)code));
            end_with_count(w, counts.errors[code]);
        }
    }
}

static void write_workers(writer *w) {
    sl_service *service = w->stats->service;
    announce(w, "sluice_worker_busy_seconds_total", "Time in which the worker had work.");
    for (int worker = 0; worker < service->workers; worker++) {
        begin_sample(w, "", "worker", sl_worker_name(service, worker).text);
        end_with_real(w, (double)service->worker_load(service, worker).busy_ns / 1e9);
    }
}

static sl_stage_work work_of(const writer *w) {
    return w->stats->service->stage_work(w->stats->service, w->pipeline, w->stage_index);
}

static sl_buckets batches_of(const writer *w) {
    sl_stage_work work = work_of(w);
    return sl_batch_buckets(&work);
}

static sl_stage_load load_of(const writer *w) {
    return w->stats->service->stage_load(w->stats->service, w->pipeline, w->stage_index);
}

static void write_stages(writer *w) {
    announce(w, "sluice_stage_busy_seconds_total", "Time spent in the stage, summed over cores.");
    while (next_stage(w)) write_real(w, (double)work_of(w).busy_ns / 1e9);
    announce(w, "sluice_stage_batches_total", "Batches that the stage has run.");
    while (next_stage(w)) write_count(w, batches_of(w).count);
    announce_as(w, "histogram", "sluice_stage_batch_rows", "Rows in each of the stage's batches.");
    while (next_stage(w)) write_histogram(w, batches_of(w), 1);
    announce(w, "sluice_stage_ring_parts", "Parts of requests that wait for the stage.");
    while (next_stage(w)) write_count(w, (uint64_t)load_of(w).waiting);
    announce(w, "sluice_stage_ring_capacity_parts", "How many parts may wait for the stage.");
    while (next_stage(w)) write_count(w, (uint64_t)load_of(w).capacity);
}

static bool next_device_stage(writer *w) {
    while (next_stage(w))
        if (w->stage->device->host) return true;
    return false;
}

static void begin_device_sample(const writer *w) {
    begin_sample(w, "", "device", w->stage->device->name);
}

static void write_devices(writer *w) {
    announce(w, "sluice_stage_device_seconds_total",
             "Time that batches spent with the accelerator, summed over its streams.");
    while (next_device_stage(w)) {
        begin_device_sample(w);
        end_with_real(w, (double)work_of(w).device_ns / 1e9);
    }
    announce(w, "sluice_stage_device_faults_total", "Batches that the accelerator itself failed.");
    while (next_device_stage(w)) {
        begin_device_sample(w);
        end_with_count(w, work_of(w).device_faults);
    }
    announce(w, "sluice_stage_device_replaced",
             "1 once the CPU has replaced a broken accelerator.");
    while (next_device_stage(w)) {
        begin_device_sample(w);
        end_with_count(w, sl_stage_is_replaced(w->stage));
    }
}

static void write_socket(writer *w, const sl_socket_counts *socket) {
    for (const sl_figure *figure = sl_subscriber_figures; figure->key; figure++) {
        announce(w, figure->metric, figure->help);
        while (next_pipeline(w)) {
            sl_subscriber_counts counts = socket->subscribers(socket, w->pipeline);
            write_count(w, sl_figure_read(figure, &counts));
        }
    }
    write_figures(w, sl_socket_figures, socket);
}

static void write_http(writer *w, const sl_http_counts *counts) {
    write_figures(w, sl_http_figures, counts);
    announce(w, "sluice_http_replies_total", "HTTP replies, by their status.");
    for (size_t status = 0; status < SL_COUNT_OF(counts->replies); status++) {
        if (counts->replies[status] == 0) continue;
        sl_text code = {""};
        sl_text_append(&code, "%zu", status);
        begin_sample(w, "", "code", code.text);
        end_with_count(w, counts->replies[status]);
    }
}

/* Dashboards know the process_ metrics by these names, from Prometheus' own client libraries. */
static void write_process(writer *w) {
    sl_process_usage usage = sl_process_measure();
    announce(w, "sluice_build_info", "Always 1; its label gives the version.");
    begin_sample(w, "", "version", SL_VERSION);
    end_with_count(w, 1);
    announce(w, "process_start_time_seconds", "When the process started, since the Unix epoch.");
    write_real(w, usage.start_s);
    announce(w, "process_cpu_seconds_total", "User and system CPU time.");
    write_real(w, usage.cpu_s);
    announce(w, "process_resident_memory_bytes", "Resident memory.");
    write_count(w, usage.resident_bytes);
}

void sl_stats_write_metrics(const sl_stats *stats, sl_page *page) {
    writer w = {page, stats};
    write_pipelines(&w);
    write_outcomes(&w);
    write_stages(&w);
    write_devices(&w);
    write_workers(&w);
    if (stats->socket) write_socket(&w, stats->socket);
    if (stats->http) write_http(&w, stats->http);
    if (stats->nats) write_figures(&w, sl_nats_figures, stats->nats);
    if (stats->budget) {
        sl_buffer_counts buffers = sl_count_buffers(stats->budget);
        write_figures(&w, sl_buffer_figures, &buffers);
    }
    write_process(&w);
}
