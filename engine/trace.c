#include "engine/trace.h"

#include <pthread.h>
#include <string.h>

#include "engine/alloc.h"
#include "engine/region.h"

struct sl_trace {
    pthread_mutex_t lock;
    int64_t start_ns;
    sl_region names;
    const sl_traced_stage *latest;
    sl_trace_event *events; /* a ring */
    size_t limit;
    uint64_t added;
};

sl_trace *sl_trace_create(size_t limit) {
    sl_trace *trace = sl_calloc(1, sizeof *trace);
    if (!trace) return NULL;
    pthread_mutex_init(&trace->lock, NULL);
    trace->start_ns = sl_now_ns();
    trace->limit = limit;
    trace->events = sl_calloc(limit, sizeof(sl_trace_event));
    if (trace->events) return trace;
    sl_trace_destroy(trace);
    return NULL;
}

void sl_trace_destroy(sl_trace *trace) {
    if (!trace) return;
    pthread_mutex_destroy(&trace->lock);
    sl_region_deinit(&trace->names);
    sl_free(trace->events);
    sl_free(trace);
}

static const sl_traced_stage *find_or_keep(sl_trace *trace, sl_traced_stage wanted) {
    for (const sl_traced_stage *known = trace->latest; known; known = known->earlier)
        if (strcmp(known->name, wanted.name) == 0 && strcmp(known->device, wanted.device) == 0 &&
            strcmp(known->pipeline, wanted.pipeline) == 0)
            return known;
    wanted.earlier = trace->latest;
    wanted.number = trace->latest ? trace->latest->number + 1 : 0;
    if (!sl_region_keep(&trace->names, &wanted.pipeline) ||
        !sl_region_keep(&trace->names, &wanted.name) ||
        !sl_region_keep(&trace->names, &wanted.device))
        return NULL;
    const sl_traced_stage *kept = sl_region_copy(&trace->names, &wanted, sizeof wanted);
    if (kept) trace->latest = kept;
    return kept;
}

const sl_traced_stage *sl_trace_name(sl_trace *trace, const char *pipeline, const char *stage,
                                     const char *device) {
    pthread_mutex_lock(&trace->lock);
    const sl_traced_stage *named =
        find_or_keep(trace, (sl_traced_stage){trace, pipeline, stage, device});
    pthread_mutex_unlock(&trace->lock);
    return named;
}

void sl_trace_add(const sl_trace_event *event) {
    sl_trace *trace = event->stage->trace;
    pthread_mutex_lock(&trace->lock);
    trace->events[trace->added++ % trace->limit] = *event;
    pthread_mutex_unlock(&trace->lock);
}

bool sl_trace_has_stages(const sl_trace *trace) { return trace->latest != NULL; }

uint64_t sl_trace_forgotten(const sl_trace *trace) {
    return trace->added > trace->limit ? trace->added - trace->limit : 0;
}

const sl_trace_event *sl_trace_at(const sl_trace *trace, size_t index) {
    uint64_t place = sl_trace_forgotten(trace) + index;
    return place < trace->added ? &trace->events[place % trace->limit] : NULL;
}

int64_t sl_trace_start_ns(const sl_trace *trace) { return trace->start_ns; }
