/* The one description of the data, for every transport. Each function gives a new reference, or
 * NULL without memory, and takes over the references that it is given. */
#include <stdio.h>
#include <string.h>

#include "engine/alloc.h"
#include "io/stats/figures.h"
#include "io/stats/histograms.h"
#include "io/stats/process.h"

static json_t *with(json_t *object, const char *key, json_t *value) {
    if (json_object_set_new(object, key, value) == 0) return object;
    json_decref(object);
    return NULL;
}

static json_t *appended(json_t *array, json_t *value) {
    if (json_array_append_new(array, value) == 0) return array;
    json_decref(array);
    return NULL;
}

static json_t *mended(const char *text) {
    sl_page page = {0};
    sl_page_utf8(&page, (sl_string){text, strlen(text)});
    json_t *string = page.failed ? NULL : json_stringn(page.bytes.items, page.bytes.count);
    sl_free(page.bytes.items);
    return string;
}

static json_t *figures(const sl_figure *figure, const void *counts) {
    json_t *object = json_object();
    for (; figure->key; figure++)
        object =
            with(object, figure->key, json_integer((json_int_t)sl_figure_read(figure, counts)));
    return object;
}

static json_t *by_pipeline(const sl_stats *stats,
                           json_t *(*describe)(const sl_stats *stats, size_t pipeline)) {
    json_t *object = json_object();
    const sl_plan *plan;
    for (size_t i = 0; (plan = stats->service->plan(stats->service, i)); i++) {
        json_t *name = mended(plan->graph->name);
        object = with(object, json_string_value(name), describe(stats, i));
        json_decref(name);
    }
    return object;
}

static json_t *counters(const sl_stats *stats, size_t pipeline) {
    sl_counters counts = stats->service->counters(stats->service, pipeline);
    return figures(sl_pipeline_figures, &counts);
}

/* The bounds and the sum are divided by `unit`, which divides every bound. */
static json_t *histogram(const sl_buckets *buckets, int64_t unit) {
    json_t *pairs = json_array();
    for (size_t i = 0; i < buckets->size; i++)
        pairs = appended(pairs, json_pack("[II]", (json_int_t)(buckets->bounds[i] / unit),
                                          (json_int_t)buckets->up_to[i]));
    json_t *object = with(json_object(), "count", json_integer((json_int_t)buckets->count));
    object = with(object, "sum", json_real(buckets->sum / (double)unit));
    return with(object, "buckets", pairs);
}

static json_t *latency(const sl_stats *stats, size_t pipeline) {
    static const struct {
        const char *key;
        double share;
    } quantiles[] = {{"p50", 0.5}, {"p90", 0.9}, {"p99", 0.99}, {"max", 1}};
    const sl_histogram *latency_ns = stats->service->latency(stats->service, pipeline);
    sl_buckets buckets = sl_latency_buckets(latency_ns);
    json_t *object = histogram(&buckets, 1000);
    for (size_t i = 0; i < SL_COUNT_OF(quantiles); i++) {
        int64_t ns = sl_histogram_quantile(latency_ns, quantiles[i].share);
        object = with(object, quantiles[i].key, json_real((double)ns / 1e3));
    }
    return object;
}

static json_t *numbers(const sl_cores *set) {
    json_t *array = json_array();
    for (int number = 0; number < SL_MAX_CORES; number++)
        if (sl_cores_has(set, number)) array = appended(array, json_integer(number));
    return array;
}

static json_t *with_device(json_t *object, const sl_stage *stage, const sl_stage_work *work) {
    object = with(object, "device", mended(stage->device->name));
    object = with(object, "device_us", json_integer((json_int_t)(work->device_ns / 1000)));
    object = with(object, "device_faults", json_integer((json_int_t)work->device_faults));
    return with(object, "replaced", json_boolean(sl_stage_is_replaced(stage)));
}

static json_t *stages(const sl_stats *stats, size_t pipeline) {
    const sl_plan *plan = stats->service->plan(stats->service, pipeline);
    json_t *array = json_array();
    for (size_t i = 0; i < plan->stages.count; i++) {
        sl_stage_load load = stats->service->stage_load(stats->service, pipeline, i);
        sl_stage_work work = stats->service->stage_work(stats->service, pipeline, i);
        sl_buckets batches = sl_batch_buckets(&work);
        json_t *stage = with(json_object(), "name", mended(plan->stages.items[i].name));
        stage = with(stage, "load", json_real(load.load));
        stage = with(stage, "busy_us", json_integer(load.busy_ns / 1000));
        stage = with(stage, "placed", json_string(load.placed));
        stage = with(stage, "share", json_real(load.share));
        stage = with(stage, "cores", numbers(&load.cores));
        stage = with(stage, "numa_nodes", numbers(&load.numa_nodes));
        stage = with(stage, "total_busy_us", json_integer(work.busy_ns / 1000));
        stage = with(stage, "batch_rows", histogram(&batches, 1));
        stage = with(stage, "waiting", json_integer(load.waiting));
        stage = with(stage, "capacity", json_integer(load.capacity));
        array = appended(array, with_device(stage, &plan->stages.items[i], &work));
    }
    return array;
}

static json_t *subscribers(const sl_stats *stats, size_t pipeline) {
    sl_subscriber_counts counts = stats->socket->subscribers(stats->socket, pipeline);
    return figures(sl_subscriber_figures, &counts);
}

static json_t *http(const sl_http_counts *counts) {
    json_t *replies = json_object();
    for (size_t status = 0; status < SL_COUNT_OF(counts->replies); status++) {
        if (counts->replies[status] == 0) continue;
        char key[8];
        snprintf(key, sizeof key, "%zu", status);
        replies = with(replies, key, json_integer((json_int_t)counts->replies[status]));
    }
    return with(figures(sl_http_figures, counts), "replies", replies);
}

static json_t *process(void) {
    sl_process_usage usage = sl_process_measure();
    return json_pack("{ss sf sf sI}", "version", SL_VERSION, "uptime_s", usage.uptime_s, "cpu_s",
                     usage.cpu_s, "resident_bytes", (json_int_t)usage.resident_bytes);
}

json_t *sl_stats_describe(const sl_stats *stats) {
    json_t *all = with(json_object(), "pipelines", by_pipeline(stats, counters));
    all = with(all, "latency_us", by_pipeline(stats, latency));
    all = with(all, "stages", by_pipeline(stats, stages));
    if (stats->socket) {
        all = with(all, "subscribers", by_pipeline(stats, subscribers));
        all = with(all, "connections", figures(sl_socket_figures, stats->socket));
    }
    if (stats->http) all = with(all, "http", http(stats->http));
    if (stats->budget) {
        sl_buffer_counts buffers = sl_count_buffers(stats->budget);
        all = with(all, "buffers", figures(sl_buffer_figures, &buffers));
    }
    return with(all, "process", process());
}

static int add_to_page(const char *text, size_t bytes, void *page) {
    sl_page_add(page, text, bytes);
    return 0;
}

void sl_stats_write_json(const sl_stats *stats, sl_page *page) {
    json_t *all = sl_stats_describe(stats);
    if (!all || json_dump_callback(all, add_to_page, page, JSON_COMPACT | JSON_REAL_PRECISION(12)))
        page->failed = true;
    json_decref(all);
}
