/* A plan: a graph cut into stages and ready to run. Immutable and counted; any thread may read it.
 *
 * Stages form a chain. A part of a request passes through all of them in order and carries, in
 * numbered slots, the values that later stages or the reply still need. */
#pragma once

#include "engine/alloc.h"
#include "engine/device.h"

typedef enum {
    SL_ROWS_FREE,        /* rows are independent: requests may be merged and cut */
    SL_ROWS_SAME_LENGTH, /* padding may show: only requests that pad to one length are merged */
    SL_ROWS_TIED,        /* each request runs whole and alone */
} sl_row_freedom;

typedef enum {
    SL_STAGE_BATCHED, /* one run for the rows of many parts */
    SL_STAGE_BY_PART, /* one run for each part: its node changes the number of rows */
    SL_STAGE_SCAN,    /* one run for the next row of many streams, again and again */
} sl_stage_kind;

enum { SL_NO_SLOT = -1 };

extern const char *const sl_when_full_names[]; /* ends with NULL */

/* A value that a scan gives back to itself at a stream's next row. */
typedef struct {
    const char *name;
    int input, output;        /* of the span */
    const sl_tensor *initial; /* with one row */
} sl_feedback;

/* How fast rows may enter a stage. */
typedef struct {
    double row_ns; /* 0 for no limit */
    int64_t burst; /* rows that may enter at once */
    bool per_stream;
    bool drops; /* rows past the limit are left out, instead of waiting */
} sl_pace;

typedef struct sl_stage {
    const char *name;
    sl_span span;
    const sl_group *group; /* or NULL */
    sl_group settings;     /* every default filled in, except cores and replicas */
    const sl_device *device;
    void *built;

    sl_row_freedom rows;
    const sl_node *tied_by; /* the reason, unless rows are free */
    bool rows_interact;     /* by more than rounding or padding */
    int ragged_input;       /* the span's input whose tokens measure a batch, or -1 */
    bool pads;              /* a batch costs as if every row were its longest */
    sl_dim total;           /* the symbol for the tokens of a packed batch, or 0 */
    bool light;             /* its work only moves or counts, and never repays a team */

    double guessed_ns; /* for one row of a request; good only to compare stages */

    sl_stage_kind kind;
    int space;                      /* of the rows that it takes */
    SL_ARRAY(sl_feedback) feedback; /* of a scan */
    sl_pace pace;
    int first_memory, memory_count; /* its share of a stream's memories */

    /* As the span's inputs and outputs; SL_NO_SLOT for feedback that goes nowhere else. */
    int *input_slots, *output_slots;
    SL_ARRAY(int) spent_slots; /* not needed after this stage */
} sl_stage;

/* A place where a fusion rule's pattern was found, and the rule did not apply. */
typedef struct {
    const char *rule, *node, *reason;
} sl_near_miss;

/* One application of a fusion rule. A node that an earlier rule made has the name of the last node
 * that it replaced. */
typedef struct {
    const char *rule;
    const char *into; /* the node that it made, or NULL if the nodes vanished */
    const char **nodes;
    size_t node_count;
} sl_fusion;

typedef struct {
    int64_t nodes;
    uint64_t outline; /* a hash of the operators and their values' sizes, good in this process */
} sl_census;

typedef struct sl_plan {
    atomic_size_t references;
    char gap[SL_ALIGNMENT]; /* every request changes the count, and workers read the rest */
    sl_graph *graph; /* its name, inputs and outputs are the pipeline's; input i starts in slot i */
    SL_ARRAY(sl_stage) stages;
    int slot_count;
    int *output_slots; /* as the graph's outputs */
    int64_t part_rows; /* requests are cut into parts of this many rows; 0 if they never are */
    /* This many stages, from the first, take a stream's parts in order. 0 if streams mean nothing.
     */
    size_t ordered_stages;
    int memory_count;     /* of a stream */
    int64_t stream_bytes; /* of those, as far as the plan can tell */
    int64_t stream_parts; /* the most that one stream may have on their way; 0 for any number */
    SL_ARRAY(sl_fusion) fusions; /* in the order applied */
    sl_census before_fusion, after_fusion;
    SL_ARRAY(sl_near_miss) near_misses;
    bool checked;         /* it gave the unfused graph's answer to a probe */
    const char *left_out; /* to do so: a rule's name, "fusion" for all of them, or NULL */
} sl_plan;

/* The CPU runs it in place of an accelerator that kept failing. */
static inline bool sl_stage_is_replaced(const sl_stage *stage) {
    return stage->device->replaced && stage->device->replaced(stage->built);
}

static inline bool sl_stage_is_accelerated(const sl_stage *stage) {
    return stage->device->host && !sl_stage_is_replaced(stage);
}

/* After a run on one part: sets counts[SPACE] for the rows that the stage has made. */
void sl_stage_count_rows(const sl_stage *stage, const sl_tensor out[], int64_t counts[]);

sl_plan *sl_plan_retain(sl_plan *plan);
void sl_plan_release(sl_plan *plan); /* accepts NULL */
