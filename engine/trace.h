/* The latest batches, with when and where each ran. Any thread may name stages and add events. */
#pragma once

#include "engine/units.h"

typedef struct sl_trace sl_trace;

/* A stage, in all the plans that give it these names. It lasts as long as the trace. */
typedef struct sl_traced_stage {
    sl_trace *trace;
    const char *pipeline, *name, *device;
    int number; /* from 0, in the order named */
    const struct sl_traced_stage *earlier;
} sl_traced_stage;

typedef enum {
    SL_TRACK_CORE,   /* by the system's number */
    SL_TRACK_LOOP,   /* there is one */
    SL_TRACK_STREAM, /* by the stage's replica */
} sl_track_kind;

typedef enum {
    SL_STEP_RUN,
    SL_STEP_TEAM,    /* a core that was lent to another's batch */
    SL_STEP_SUBMIT,  /* a core gives a batch to an accelerator */
    SL_STEP_COLLECT, /* a core passes on what an accelerator has finished */
    SL_STEP_FAILED,  /* on a stream */
} sl_step_kind;

typedef struct {
    const sl_traced_stage *stage;
    int64_t start_ns, end_ns, rows;
    sl_track_kind track_kind;
    int track;
    sl_step_kind step;
} sl_trace_event;

/* Keeps the last `limit` events. NULL without memory. */
sl_trace *sl_trace_create(size_t limit);
void sl_trace_destroy(sl_trace *trace); /* accepts NULL */

/* Copies the names. NULL without memory. */
const sl_traced_stage *sl_trace_name(sl_trace *trace, const char *pipeline, const char *stage,
                                     const char *device);
void sl_trace_add(const sl_trace_event *event);

/* The rest are for when nothing is added any more. */
bool sl_trace_has_stages(const sl_trace *trace);
/* From the oldest that was kept; NULL past the last. */
const sl_trace_event *sl_trace_at(const sl_trace *trace, size_t index);
uint64_t sl_trace_forgotten(const sl_trace *trace);
int64_t sl_trace_start_ns(const sl_trace *trace);
