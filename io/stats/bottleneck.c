#include "io/stats/bottleneck.h"

#include <math.h>
#include <stdio.h>

/* From this share of a limit on, queues grow quickly. */
static const double full = 0.85;

/* A limit for each stream is reached when every stream reaches it. */
static double use_of_rate(const sl_history *history, size_t pipeline, const sl_pace *pace,
                          const sl_stage_effort *effort) {
    uint64_t streams = pace->per_stream ? history->pipelines[pipeline].counters.streams : 1;
    return effort->rows * pace->row_ns / (double)SL_MAX(streams, 1) / fmax(effort->elapsed_ns, 1);
}

sl_stage_use sl_stage_use_of(const sl_history *history, size_t pipeline, size_t stage) {
    sl_service *service = history->service;
    const sl_stage *planned = &service->plan(service, pipeline)->stages.items[stage];
    const sl_stage_load load = service->stage_load(service, pipeline, stage);
    const sl_stage_effort effort = sl_history_effort(history, pipeline, stage);
    const double elapsed_ns = fmax(effort.elapsed_ns, 1);
    sl_stage_use use = {.cores = effort.busy_ns / elapsed_ns};
    if (sl_stage_is_accelerated(planned)) {
        use.limit = SL_LIMIT_STREAMS;
        use.width = load.replicas;
        use.use = effort.device_ns / elapsed_ns / use.width;
    } else {
        /* With a team, a replica uses more than one core. */
        int at_once = SL_MAX(load.replicas, (int)lround(use.cores));
        use.width = SL_MAX(SL_MIN(at_once, sl_cores_count(&load.workers)), 1);
        use.use = use.cores / use.width;
    }
    double of_rate = use_of_rate(history, pipeline, &planned->pace, &effort);
    if (of_rate > use.use) {
        use.limit = SL_LIMIT_RATE;
        use.use = of_rate;
    }
    use.use = fmin(use.use, 1);
    return use;
}

static bool is_idle(const sl_history *history, size_t pipeline) {
    double activity = sl_history_mean(history, pipeline, SL_SERIES_REQUESTS);
    for (int series = SL_SERIES_IN_FLIGHT; series < SL_SERIES_END; series++)
        activity += sl_history_mean(history, pipeline, series);
    return activity == 0;
}

static double busy_cores(const sl_history *history, const sl_cores *workers) {
    double sum = 0;
    for (int worker = 0; worker < history->service->workers; worker++)
        if (sl_cores_has(workers, worker)) sum += sl_history_thread_use(history, worker);
    return sum;
}

static sl_text use_text(sl_stage_use use, const char *device) {
    sl_text text = {""};
    const char *plural = use.width == 1 ? "" : "s";
    sl_text_append(&text, "%.0f%% of its ", use.use * 100);
    if (use.limit == SL_LIMIT_RATE)
        sl_text_append(&text, "rate limit");
    else if (use.limit == SL_LIMIT_STREAMS)
        sl_text_append(&text, "%d stream%s on %s", use.width, plural, device);
    else
        sl_text_append(&text, "%d core%s", use.width, plural);
    return text;
}

#define CONCLUDE(out, what, ...)                                                                   \
    ((out)->kind = (what), (void)snprintf((out)->sentence, sizeof(out)->sentence, __VA_ARGS__))

/* The last stage whose ring has stayed half full, or -1. No earlier one can be the cause. */
static int last_backlog(const sl_history *history, size_t pipeline) {
    int stage = (int)history->service->plan(history->service, pipeline)->stages.count - 1;
    while (stage >= 0 &&
           sl_history_effort(history, pipeline, (size_t)stage).backlogs < SL_RECENT_SAMPLES)
        stage--;
    return stage;
}

static void judge(const sl_history *history, size_t pipeline, sl_stage_use use, bool backlog,
                  sl_bottleneck *out) {
    sl_service *service = history->service;
    const sl_stage *stage = &service->plan(service, pipeline)->stages.items[out->stage];
    const sl_cores workers = service->stage_load(service, pipeline, (size_t)out->stage).workers;
    const int cores = SL_MAX(sl_cores_count(&workers), 1);
    const double loop = sl_history_thread_use(history, service->workers),
                 shared = busy_cores(history, &workers) / cores;
    const sl_text used = use_text(use, stage->device->name);
    /* A pipeline whose requests do not queue is not held back by others' use of the same cores. */
    const bool queues = sl_history_least(history, pipeline, SL_SERIES_IN_FLIGHT) > 0 &&
                        sl_history_mean(history, pipeline, SL_SERIES_WAITING) > 0;
    if (use.use >= full) {
        CONCLUDE(out, "stage", "Stage '%.120s' is the bottleneck: it uses %s.", stage->name,
                 used.text);
    } else if (use.limit == SL_LIMIT_CORES && shared >= full && queues) {
        CONCLUDE(out, "stage",
                 "Stage '%.120s' is the bottleneck: it gets %.0f%% of %d core%s, and other work "
                 "takes the rest.",
                 stage->name, use.cores / cores * 100, cores, cores == 1 ? "" : "s");
    } else if (backlog) {
        CONCLUDE(
            out, "stage",
            "Stage '%.120s' is the bottleneck: work piles up before it, though it uses only %s.",
            stage->name, used.text);
    } else if (loop >= full) {
        out->stage = -1;
        CONCLUDE(out, "loop",
                 "The event loop is the bottleneck: it is %.0f%% busy reading requests and writing "
                 "replies. More rows in each request would relieve it.",
                 loop * 100);
    } else {
        CONCLUDE(out, "headroom", "No stage is at its limit. '%.120s' is nearest, at %s.",
                 stage->name, used.text);
    }
}

void sl_find_bottleneck(const sl_history *history, size_t pipeline, sl_bottleneck *out_bottleneck) {
    out_bottleneck->stage = -1;
    if (is_idle(history, pipeline)) {
        CONCLUDE(out_bottleneck, "idle", "No traffic in the last %d seconds.", SL_RECENT_SAMPLES);
        return;
    }
    sl_stage_use most = {.use = -1};
    const int backlog = last_backlog(history, pipeline);
    for (size_t i = (size_t)SL_MAX(backlog, 0);
         i < history->service->plan(history->service, pipeline)->stages.count; i++) {
        sl_stage_use use = sl_stage_use_of(history, pipeline, i);
        if (use.use <= most.use) continue;
        most = use;
        out_bottleneck->stage = (int)i;
    }
    judge(history, pipeline, most, backlog >= 0, out_bottleneck);
}
