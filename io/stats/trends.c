#include "io/stats/trends.h"

#include <math.h>

#include "io/stats/bottleneck.h"
#include "io/stats/build.h"

static const char *const series_keys[SL_SERIES_ERRORS] = {
    [SL_SERIES_REQUESTS] = "requests_per_s",
    [SL_SERIES_ROWS] = "rows_per_s",
    [SL_SERIES_TOKENS] = "tokens_per_s",
    [SL_SERIES_BATCH_ROWS] = "batch_rows",
    [SL_SERIES_P50_WAITING_US] = "p50_waiting_us",
    [SL_SERIES_P50_COMPUTING_US] = "p50_computing_us",
    [SL_SERIES_P99_WAITING_US] = "p99_waiting_us",
    [SL_SERIES_P99_COMPUTING_US] = "p99_computing_us",
    [SL_SERIES_IN_FLIGHT] = "in_flight",
    [SL_SERIES_WAITING] = "waiting",
};

static json_t *bottleneck(const sl_history *history, size_t pipeline) {
    sl_bottleneck found;
    sl_find_bottleneck(history, pipeline, &found);
    return json_pack("{ss so so}", "kind", found.kind, "stage",
                     found.stage < 0 ? json_null() : json_integer(found.stage), "sentence",
                     sl_mended(found.sentence));
}

static json_t *with_stages(json_t *object, const sl_history *history, size_t pipeline) {
    json_t *stages = json_array();
    double busy_us_per_s = 0;
    for (size_t i = 0; i < history->service->plan(history->service, pipeline)->stages.count; i++) {
        sl_stage_effort effort = sl_history_effort(history, pipeline, i);
        busy_us_per_s += (effort.busy_ns + effort.device_ns) / effort.elapsed_ns * 1e6;
        double use = sl_stage_use_of(history, pipeline, i).use;
        stages = sl_appended(stages, sl_with(json_object(), "use", sl_rounded(use)));
    }
    double row_us = busy_us_per_s / sl_history_mean(history, pipeline, SL_SERIES_ROWS);
    return sl_with(sl_with(object, "row_us", sl_rounded(row_us)), "stages", stages);
}

static json_t *recent(const void *history, size_t pipeline) {
    json_t *object = json_object();
    for (int series = 0; series < SL_SERIES_IN_FLIGHT; series++) {
        double value = series < SL_SERIES_BATCH_ROWS ? sl_history_mean(history, pipeline, series)
                                                     : sl_history_newest(history, pipeline, series);
        object = sl_with(object, series_keys[series], sl_rounded(value));
    }
    double errors = 0;
    for (int series = SL_SERIES_ERRORS; series < SL_SERIES_END; series++)
        errors += sl_history_mean(history, pipeline, series);
    object = sl_with(object, "errors_per_s", sl_rounded(errors));
    object = with_stages(object, history, pipeline);
    return sl_with(object, "bottleneck", bottleneck(history, pipeline));
}

json_t *sl_describe_recent(const sl_stats *stats) {
    return sl_by_pipeline(stats, stats->history, recent);
}

/* The samples from `first` on. */
typedef struct {
    const sl_history *history;
    uint64_t first;
} period;

#define SL_EACH_PLACE(place, p)                                                                    \
    for (size_t left_ = (p)->history->taken - (p)->first, place = (p)->first % SL_HISTORY_SAMPLES; \
         left_ > 0; left_--, (place) = ((place) + 1) % SL_HISTORY_SAMPLES)

static json_t *column(const period *p, size_t pipeline, int series) {
    json_t *values = json_array();
    SL_EACH_PLACE (place, p)
        values =
            sl_appended(values, sl_rounded(p->history->pipelines[pipeline].samples[place][series]));
    return values;
}

static bool occurs(const period *p, size_t pipeline, int series) {
    bool any = false;
    SL_EACH_PLACE (place, p) any |= p->history->pipelines[pipeline].samples[place][series] > 0;
    return any;
}

static json_t *columns(const void *p, size_t pipeline) {
    json_t *object = json_object(), *errors = json_object();
    for (int series = 0; series < SL_SERIES_ERRORS; series++)
        object = sl_with(object, series_keys[series], column(p, pipeline, series));
    for (int code = 0; code < SL_WIRE_CODES; code++)
        if (occurs(p, pipeline, SL_SERIES_ERRORS + code))
            errors = sl_with(errors, sl_code_name((sl_code)code),
                             column(p, pipeline, SL_SERIES_ERRORS + code));
    return sl_with(object, "errors_per_s", errors);
}

static json_t *threads(const period *p) {
    sl_service *service = p->history->service;
    json_t *list = json_array();
    for (int i = 0; i <= service->workers; i++) {
        json_t *use = json_array();
        SL_EACH_PLACE (place, p)
            use = sl_appended(use, sl_rounded(p->history->threads[i].use[place]));
        sl_text name = i < service->workers ? sl_worker_name(service, i) : (sl_text){"loop"};
        list = sl_appended(list, json_pack("{ss so}", "name", name.text, "use", use));
    }
    return list;
}

json_t *sl_describe_history(const sl_stats *stats, double since_s) {
    const sl_history *history = stats->history;
    period p = {history, history->taken};
    while (p.first > 0 && history->taken - p.first < SL_HISTORY_SAMPLES &&
           (double)history->uptime_ms[(p.first - 1) % SL_HISTORY_SAMPLES] > round(since_s * 1e3))
        p.first--;
    json_t *times = json_array(), *memory = json_array();
    SL_EACH_PLACE (place, &p) {
        times = sl_appended(times, json_real((double)history->uptime_ms[place] / 1e3));
        memory = sl_appended(memory, json_integer(history->resident_bytes[place]));
    }
    return json_pack("{so so so so}", "time_s", times, "resident_bytes", memory, "threads",
                     threads(&p), "pipelines", sl_by_pipeline(stats, &p, columns));
}
