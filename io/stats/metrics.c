/* Prometheus' text format, in which all samples of one metric stand together. */
#include <inttypes.h>
#include <string.h>

#include "engine/alloc.h"
#include "io/stats/figures.h"

static void announce(sl_page *page, const char *metric, const char *type, const char *help) {
    sl_page_print(page, "# HELP sluice_%s %s\n# TYPE sluice_%s %s\n", metric, help, metric, type);
}

static void announce_figure(sl_page *page, const sl_figure *figure) {
    const char *ending = strrchr(figure->metric, '_');
    bool counts = ending && strcmp(ending, "_total") == 0;
    announce(page, figure->metric, counts ? "counter" : "gauge", figure->help);
}

static void write_label(sl_page *page, const char *name, const char *value) {
    sl_page_print(page, "%s=\"", name);
    for (;; value++) {
        size_t plain = strcspn(value, "\\\"\n");
        sl_page_utf8(page, (sl_string){value, plain});
        value += plain;
        if (!*value) break;
        sl_page_print(page, "\\%c", *value == '\n' ? 'n' : *value);
    }
    sl_page_word(page, "\"");
}

/* Up to the end of the pipeline's label. */
static void begin_sample(sl_page *page, const char *metric, const sl_plan *plan) {
    sl_page_print(page, "sluice_%s{", metric);
    write_label(page, "pipeline", plan->graph->name);
}

static void write_figures(sl_page *page, const sl_figure *figure, const void *counts) {
    for (; figure->key; figure++) {
        announce_figure(page, figure);
        sl_page_print(page, "sluice_%s %" PRIu64 "\n", figure->metric,
                      sl_figure_read(figure, counts));
    }
}

static void write_by_pipeline(sl_page *page, const sl_stats *stats, const sl_figure *figure,
                              uint64_t (*read)(const sl_stats *stats, size_t pipeline,
                                               const sl_figure *figure)) {
    for (; figure->key; figure++) {
        announce_figure(page, figure);
        const sl_plan *plan;
        for (size_t i = 0; (plan = stats->service->plan(stats->service, i)); i++) {
            begin_sample(page, figure->metric, plan);
            sl_page_print(page, "} %" PRIu64 "\n", read(stats, i, figure));
        }
    }
}

static uint64_t read_counter(const sl_stats *stats, size_t pipeline, const sl_figure *figure) {
    sl_counters counts = stats->service->counters(stats->service, pipeline);
    return sl_figure_read(figure, &counts);
}

static uint64_t read_subscribers(const sl_stats *stats, size_t pipeline, const sl_figure *figure) {
    sl_subscriber_counts counts = stats->socket->subscribers(stats->socket, pipeline);
    return sl_figure_read(figure, &counts);
}

static void write_http(sl_page *page, const sl_http_counts *counts) {
    write_figures(page, sl_http_figures, counts);
    announce(page, "http_replies_total", "counter", "HTTP replies, by their status.");
    for (size_t status = 0; status < SL_COUNT_OF(counts->replies); status++)
        if (counts->replies[status] > 0)
            sl_page_print(page, "sluice_http_replies_total{code=\"%zu\"} %" PRIu64 "\n", status,
                          counts->replies[status]);
}

void sl_stats_write_metrics(const sl_stats *stats, sl_page *page) {
    write_by_pipeline(page, stats, sl_pipeline_figures, read_counter);
    if (stats->socket) {
        write_by_pipeline(page, stats, sl_subscriber_figures, read_subscribers);
        write_figures(page, sl_socket_figures, stats->socket);
    }
    if (stats->http) write_http(page, stats->http);
    if (stats->budget) {
        sl_buffer_counts buffers = sl_count_buffers(stats->budget);
        write_figures(page, sl_buffer_figures, &buffers);
    }
}
