/* The one description of the data, for every transport. */
#include <stdio.h>

#include "io/stats/build.h"
#include "io/stats/figures.h"
#include "io/stats/histograms.h"
#include "io/stats/process.h"
#include "io/stats/trends.h"

static json_t *figures(const sl_figure *figure, const void *counts) {
    json_t *object = json_object();
    for (; figure->key; figure++)
        object =
            sl_with(object, figure->key, json_integer((json_int_t)sl_figure_read(figure, counts)));
    return object;
}

static json_t *counters(const void *context, size_t pipeline) {
    const sl_stats *stats = context;
    sl_counters counts = stats->service->counters(stats->service, pipeline);
    return figures(sl_pipeline_figures, &counts);
}

static json_t *errors(const void *context, size_t pipeline) {
    const sl_stats *stats = context;
    sl_counters counts = stats->service->counters(stats->service, pipeline);
    json_t *object = json_object();
    for (int code = 0; code < SL_WIRE_CODES; code++)
        if (counts.errors[code] > 0)
            object = sl_with(object, sl_code_name((sl_code)code),
                             json_integer((json_int_t)counts.errors[code]));
    return object;
}

/* The bounds and the sum are divided by `unit`, which divides every bound. */
static json_t *histogram(const sl_buckets *buckets, int64_t unit) {
    json_t *pairs = json_array();
    for (size_t i = 0; i < buckets->size; i++)
        pairs = sl_appended(pairs, json_pack("[II]", (json_int_t)(buckets->bounds[i] / unit),
                                             (json_int_t)buckets->up_to[i]));
    json_t *object = sl_with(json_object(), "count", json_integer((json_int_t)buckets->count));
    object = sl_with(object, "sum", json_real(buckets->sum / (double)unit));
    return sl_with(object, "buckets", pairs);
}

static json_t *latency(const void *context, size_t pipeline) {
    const sl_stats *stats = context;
    static const struct {
        const char *key;
        double share;
    } quantiles[] = {{"p50", 0.5}, {"p90", 0.9}, {"p99", 0.99}, {"max", 1}};
    const sl_histogram *latency_ns = stats->service->latency(stats->service, pipeline);
    sl_buckets buckets = sl_latency_buckets(latency_ns);
    json_t *object = histogram(&buckets, 1000);
    for (size_t i = 0; i < SL_COUNT_OF(quantiles); i++) {
        int64_t ns = sl_histogram_quantile(latency_ns, quantiles[i].share);
        object = sl_with(object, quantiles[i].key, json_real((double)ns / 1e3));
    }
    uint64_t computing_ns = stats->service->counters(stats->service, pipeline).computing_ns;
    return sl_with(object, "computing_sum", json_real((double)computing_ns / 1e3));
}

static json_t *numbers(const sl_cores *set) {
    json_t *array = json_array();
    for (int number = 0; number < SL_MAX_CORES; number++)
        if (sl_cores_has(set, number)) array = sl_appended(array, json_integer(number));
    return array;
}

static json_t *with_device(json_t *object, const sl_stage *stage, const sl_stage_work *work) {
    object = sl_with(object, "device", sl_mended(stage->device->name));
    object = sl_with(object, "device_us", json_integer((json_int_t)(work->device_ns / 1000)));
    object = sl_with(object, "device_faults", json_integer((json_int_t)work->device_faults));
    return sl_with(object, "replaced", json_boolean(sl_stage_is_replaced(stage)));
}

static json_t *node_times(sl_service *service, size_t pipeline, size_t stage) {
    json_t *array = json_array();
    for (size_t i = 0; i < service->plan(service, pipeline)->stages.items[stage].span.nodes.count;
         i++)
        array =
            sl_appended(array, json_integer(service->node_ns(service, pipeline, stage, i) / 1000));
    return array;
}

static json_t *stages(const void *context, size_t pipeline) {
    const sl_stats *stats = context;
    const sl_plan *plan = stats->service->plan(stats->service, pipeline);
    json_t *array = json_array();
    for (size_t i = 0; i < plan->stages.count; i++) {
        sl_stage_load load = stats->service->stage_load(stats->service, pipeline, i);
        sl_stage_work work = stats->service->stage_work(stats->service, pipeline, i);
        sl_buckets batches = sl_batch_buckets(&work);
        json_t *stage = sl_with(json_object(), "name", sl_mended(plan->stages.items[i].name));
        stage = sl_with(stage, "load", json_real(load.load));
        stage = sl_with(stage, "busy_us", json_integer(load.busy_ns / 1000));
        stage = sl_with(stage, "placed", json_string(load.placed));
        stage = sl_with(stage, "share", json_real(load.share));
        stage = sl_with(stage, "cores", numbers(&load.cores));
        stage = sl_with(stage, "numa_nodes", numbers(&load.numa_nodes));
        stage = sl_with(stage, "total_busy_us", json_integer(work.busy_ns / 1000));
        stage = sl_with(stage, "batch_rows", histogram(&batches, 1));
        stage = sl_with(stage, "waiting", json_integer(load.waiting));
        stage = sl_with(stage, "capacity", json_integer(load.capacity));
        stage = sl_with(stage, "node_us", node_times(stats->service, pipeline, i));
        stage = sl_with(stage, "node_rows", json_integer((json_int_t)load.rows));
        array = sl_appended(array, with_device(stage, &plan->stages.items[i], &work));
    }
    return array;
}

static json_t *subscribers(const void *context, size_t pipeline) {
    const sl_stats *stats = context;
    sl_subscriber_counts counts = stats->socket->subscribers(stats->socket, pipeline);
    return figures(sl_subscriber_figures, &counts);
}

static json_t *http(const sl_http_counts *counts) {
    json_t *replies = json_object();
    for (size_t status = 0; status < SL_COUNT_OF(counts->replies); status++) {
        if (counts->replies[status] == 0) continue;
        char key[8];
        snprintf(key, sizeof key, "%zu", status);
        replies = sl_with(replies, key, json_integer((json_int_t)counts->replies[status]));
    }
    return sl_with(figures(sl_http_figures, counts), "replies", replies);
}

static json_t *process(void) {
    sl_process_usage usage = sl_process_measure();
    return json_pack("{ss sf sf sf sI}", "version", SL_VERSION, "start_s", usage.start_s,
                     "uptime_s", usage.uptime_s, "cpu_s", usage.cpu_s, "resident_bytes",
                     (json_int_t)usage.resident_bytes);
}

json_t *sl_stats_describe(const sl_stats *stats, const double *since_s) {
    json_t *all = sl_with(json_object(), "pipelines", sl_by_pipeline(stats, stats, counters));
    all = sl_with(all, "errors", sl_by_pipeline(stats, stats, errors));
    all = sl_with(all, "latency_us", sl_by_pipeline(stats, stats, latency));
    all = sl_with(all, "stages", sl_by_pipeline(stats, stats, stages));
    if (stats->socket) {
        all = sl_with(all, "subscribers", sl_by_pipeline(stats, stats, subscribers));
        all = sl_with(all, "connections", figures(sl_socket_figures, stats->socket));
    }
    if (stats->http) all = sl_with(all, "http", http(stats->http));
    if (stats->nats) all = sl_with(all, "nats", figures(sl_nats_figures, stats->nats));
    if (stats->budget) {
        sl_buffer_counts buffers = sl_count_buffers(stats->budget);
        all = sl_with(all, "buffers", figures(sl_buffer_figures, &buffers));
    }
    if (stats->history) all = sl_with(all, "recent", sl_describe_recent(stats));
    if (stats->history && since_s)
        all = sl_with(all, "history", sl_describe_history(stats, *since_s));
    return sl_with(all, "process", process());
}
