#include "io/stats/history.h"

#include <math.h>

#include "engine/alloc.h"
#include "io/stats/histograms.h"
#include "io/stats/process.h"

enum { SAMPLE_EVERY_MS = 1000 };

static void meet_stages(sl_history *self, size_t pipeline) {
    sl_service *service = self->service;
    sl_pipeline_history *own = &self->pipelines[pipeline];
    size_t count = service->plan(service, pipeline)->stages.count;
    sl_free(own->stages);
    own->stages = sl_calloc(count, sizeof *own->stages);
    for (size_t i = 0; own->stages && i < count; i++)
        own->stages[i].work = service->stage_work(service, pipeline, i);
}

static void sample_stages(sl_history *self, size_t pipeline, double elapsed_ns, float sample[]) {
    sl_service *service = self->service;
    double most_ns = 0;
    for (size_t i = 0; i < service->plan(service, pipeline)->stages.count; i++) {
        sl_stage_history *stage = &self->pipelines[pipeline].stages[i];
        const sl_stage_work before = stage->work;
        stage->work = service->stage_work(service, pipeline, i);
        const sl_stage_load load = service->stage_load(service, pipeline, i);
        const sl_stage_effort effort = {elapsed_ns, (double)(stage->work.busy_ns - before.busy_ns),
                                        (double)(stage->work.device_ns - before.device_ns),
                                        (double)(stage->work.rows - before.rows),
                                        2 * load.waiting >= load.capacity};
        stage->recent[self->taken % SL_RECENT_SAMPLES] = effort;
        sample[SL_SERIES_WAITING] += (float)load.waiting;
        uint64_t batches = sl_batch_buckets(&stage->work).count - sl_batch_buckets(&before).count;
        if (batches == 0 || effort.busy_ns + effort.device_ns < most_ns) continue;
        most_ns = effort.busy_ns + effort.device_ns;
        sample[SL_SERIES_BATCH_ROWS] = (float)(effort.rows / (double)batches);
    }
}

static void sample_latency(sl_latency_window *window, float sample[]) {
    sl_latency_split p50 = sl_latency_window_quantile(window, 0.5);
    sl_latency_split p99 = sl_latency_window_quantile(window, 0.99);
    sl_latency_window_empty(window);
    sample[SL_SERIES_P50_WAITING_US] = (float)(p50.waiting_ns / 1e3);
    sample[SL_SERIES_P50_COMPUTING_US] = (float)(p50.computing_ns / 1e3);
    sample[SL_SERIES_P99_WAITING_US] = (float)(p99.waiting_ns / 1e3);
    sample[SL_SERIES_P99_COMPUTING_US] = (float)(p99.computing_ns / 1e3);
}

static float rate(uint64_t before, uint64_t now, double elapsed_ns) {
    return (float)((double)(now - before) * 1e9 / elapsed_ns);
}

static void sample_pipeline(sl_history *self, size_t pipeline, double elapsed_ns) {
    sl_service *service = self->service;
    sl_pipeline_history *own = &self->pipelines[pipeline];
    float *sample = own->samples[self->taken % SL_HISTORY_SAMPLES];
    const sl_counters before = own->counters, now = service->counters(service, pipeline);
    own->counters = now;
    sample[SL_SERIES_REQUESTS] = rate(before.answered, now.answered, elapsed_ns);
    sample[SL_SERIES_ROWS] = rate(before.rows, now.rows, elapsed_ns);
    sample[SL_SERIES_TOKENS] = rate(before.tokens, now.tokens, elapsed_ns);
    for (int code = 0; code < SL_WIRE_CODES; code++)
        sample[SL_SERIES_ERRORS + code] = rate(before.errors[code], now.errors[code], elapsed_ns);
    sample[SL_SERIES_IN_FLIGHT] = (float)now.in_flight;
    sample[SL_SERIES_BATCH_ROWS] = NAN;
    sample[SL_SERIES_WAITING] = 0;
    sample_latency(service->latency_window(service, pipeline), sample);
    if (own->stages && now.reloads == before.reloads)
        sample_stages(self, pipeline, elapsed_ns, sample);
    else
        meet_stages(self, pipeline);
}

static int64_t busy_ns(sl_service *service, int thread) {
    return thread < service->workers ? service->worker_load(service, thread).busy_ns
                                     : sl_thread_cpu_ns();
}

static void on_tick(uv_timer_t *timer) {
    sl_history *self = timer->data;
    sl_service *service = self->service;
    const size_t place = self->taken % SL_HISTORY_SAMPLES;
    const int64_t now_ns = sl_now_ns();
    const double elapsed_ns = (double)SL_MAX(now_ns - self->taken_ns, 1);
    for (size_t i = 0; service->plan(service, i); i++) sample_pipeline(self, i, elapsed_ns);
    for (int i = 0; i <= service->workers; i++) {
        sl_thread_history *thread = &self->threads[i];
        int64_t total_ns = busy_ns(service, i), more_ns = SL_MAX(total_ns - thread->busy_ns, 0);
        thread->use[place] = (float)fmin((double)more_ns / elapsed_ns, 1);
        thread->busy_ns = total_ns;
    }
    sl_process_usage usage = sl_process_measure();
    self->uptime_ms[place] = llround(usage.uptime_s * 1e3);
    self->resident_bytes[place] = (int64_t)usage.resident_bytes;
    self->taken_ns = now_ns;
    self->taken++;
}

static void free_history(sl_history *self) {
    sl_free(self->pipelines);
    sl_free(self->threads);
    sl_free(self);
}

sl_history *sl_history_create(sl_service *service) {
    sl_history *self = sl_calloc(1, sizeof *self);
    if (!self) return NULL;
    self->service = service;
    self->pipelines = sl_calloc(sl_service_count(service), sizeof *self->pipelines);
    self->threads = sl_calloc((size_t)service->workers + 1, sizeof *self->threads);
    if (!self->pipelines || !self->threads) {
        free_history(self);
        return NULL;
    }
    for (size_t i = 0; service->plan(service, i); i++) meet_stages(self, i);
    for (int i = 0; i <= service->workers; i++) self->threads[i].busy_ns = busy_ns(service, i);
    self->taken_ns = sl_now_ns();
    uv_timer_init(service->loop, &self->timer);
    self->timer.data = self;
    uv_unref((uv_handle_t *)&self->timer);
    uv_update_time(service->loop);
    uv_timer_start(&self->timer, on_tick, SAMPLE_EVERY_MS, SAMPLE_EVERY_MS);
    return self;
}

static void on_closed(uv_handle_t *timer) { free_history(timer->data); }

void sl_history_destroy(sl_history *history) {
    if (!history) return;
    for (size_t i = 0; history->service->plan(history->service, i); i++)
        sl_free(history->pipelines[i].stages);
    uv_close((uv_handle_t *)&history->timer, on_closed);
}

static uint64_t recent_count(const sl_history *self) {
    return SL_MIN(self->taken, SL_RECENT_SAMPLES);
}

static size_t place_of(const sl_history *self, uint64_t age) {
    return (self->taken - 1 - age) % SL_HISTORY_SAMPLES;
}

double sl_history_mean(const sl_history *history, size_t pipeline, int series) {
    double mean = 0;
    for (uint64_t age = 0, count = recent_count(history); age < count; age++)
        mean +=
            history->pipelines[pipeline].samples[place_of(history, age)][series] / (double)count;
    return mean;
}

double sl_history_least(const sl_history *history, size_t pipeline, int series) {
    double least = NAN;
    for (uint64_t age = 0; age < recent_count(history); age++)
        least = fmin(least, history->pipelines[pipeline].samples[place_of(history, age)][series]);
    return least;
}

double sl_history_newest(const sl_history *history, size_t pipeline, int series) {
    double value = NAN;
    for (uint64_t age = 0; age < recent_count(history) && isnan(value); age++)
        value = history->pipelines[pipeline].samples[place_of(history, age)][series];
    return value;
}

double sl_history_thread_use(const sl_history *history, int thread) {
    double mean = 0;
    for (uint64_t age = 0, count = recent_count(history); age < count; age++)
        mean += history->threads[thread].use[place_of(history, age)] / (double)count;
    return mean;
}

sl_stage_effort sl_history_effort(const sl_history *history, size_t pipeline, size_t stage) {
    const sl_pipeline_history *own = &history->pipelines[pipeline];
    sl_stage_effort sum = {0};
    if (!own->stages ||
        own->counters.reloads != history->service->counters(history->service, pipeline).reloads)
        return sum;
    for (int i = 0; i < SL_RECENT_SAMPLES; i++) {
        const sl_stage_effort *more = &own->stages[stage].recent[i];
        sum = (sl_stage_effort){sum.elapsed_ns + more->elapsed_ns, sum.busy_ns + more->busy_ns,
                                sum.device_ns + more->device_ns, sum.rows + more->rows,
                                sum.backlogs + more->backlogs};
    }
    return sum;
}
