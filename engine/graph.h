/* The graph: nodes in an order in which they can run, and the values between them.
 *
 * A graph owns its nodes, values and names. It is built by one thread; once planned it is only
 * read. Building functions return NULL when memory runs out. */
#pragma once

#include "engine/array.h"
#include "engine/endpoint.h"
#include "engine/locals.h"
#include "engine/op.h"
#include "engine/precision.h"
#include "engine/problems.h"
#include "engine/region.h"

enum { SL_NO_ROWS = -1, SL_MOST_SPACES = 256, SL_MOST_SUBGRAPHS = 2 };

typedef struct sl_value {
    const char *name;
    int id;                      /* its index in graph->values */
    sl_tensor tensor;            /* its type; with data if that is known before any request */
    bool symbolic;               /* the data holds symbolic dimensions */
    sl_node *producer;           /* NULL for an input or a constant */
    SL_ARRAY(sl_node *) readers; /* a node stands here once for each operand that it reads */
    int exported;                /* how many of the graph's outputs it is */
    size_t absorbed;             /* how many of the readers have packed it */
    int row_axis;                /* or SL_NO_ROWS; set by the planner */
    int row_space;               /* whose rows it has or stems from; likewise */
} sl_value;

typedef enum { SL_FULL_BLOCK, SL_FULL_REJECT, SL_FULL_DROP_OLDEST } sl_when_full;

/* Nodes that a config keeps together. Zero in a field leaves the choice to the engine. */
typedef struct {
    const char *name;
    const char *device;
    sl_cores cores;
    int replicas;
    int64_t max_rows, max_tokens, wait_ns; /* of a batch */
    int64_t capacity;                      /* of the ring before it, in parts */
    sl_when_full when_full;
    bool no_fuse;
    bool sets_precision;
    sl_precision precision;
    sl_place place;
} sl_group;

struct sl_node {
    const char *name;
    const sl_op *op;
    sl_value **in; /* NULL where an optional one is left out; change with sl_node_connect */
    sl_value **out;
    int in_count, out_count;
    sl_attr *attr;
    sl_graph *subgraphs[SL_MOST_SUBGRAPHS]; /* that it runs, from sl_graph_add_subgraph; or NULL */
    const sl_group *group;                  /* or NULL */
    sl_place place;
    /* The node's model is known to ignore padded positions, as a model folder's does. */
    bool ignores_padding;
    sl_precision precision;         /* set by the planner */
    const struct sl_device *device; /* likewise: an accelerator, or NULL for the CPU */
    const char *declined;           /* likewise: why it is not on the one that was asked for */
    SL_ARRAY(const char *) fused;   /* the original nodes that it replaces */
    const char *rule;               /* the rule that made it, or NULL */
    sl_node *previous, *next;
};

/* An input or output of the whole graph. */
typedef struct {
    const char *name;
    sl_value *value;
    bool optional;       /* an input that requests may leave out */
    bool pcm;            /* a float32 input that also takes int16 samples, scaled to -1..1 */
    int64_t sample_rate; /* the rows per second of the sound that an input needs; 0 for any */
    bool hidden; /* a transport added it for its own use; users can neither see nor name it */
} sl_terminal;

/* Text that a model expects before a kind of input, such as "query: ". */
typedef struct {
    const char *name, *text;
} sl_prompt;

/* What is known of the model folder that reads the graph's input `text`. */
typedef struct {
    const char *hub_name; /* ORG/NAME, or NULL */
    sl_prompt *prompts;
    size_t prompt_count;
} sl_model_card;

/* One kind of rows: a request's, or those that a window, a filter or a route makes of others. */
typedef struct {
    sl_dim symbol;        /* their number */
    int64_t request_rows; /* about how many of the request's rows make one of these */
} sl_row_space;

struct sl_graph {
    const char *name;
    sl_symbols *symbols;
    sl_graph *outer; /* of a subgraph, which borrows its symbols */
    SL_ARRAY(sl_graph *) subgraphs;
    sl_dim rows;                   /* the symbol `rows` */
    SL_ARRAY(sl_row_space) spaces; /* the first is that of `rows` */
    sl_node *first, *last;
    SL_ARRAY(sl_value *) values;
    SL_ARRAY(sl_terminal) inputs, outputs; /* hidden ones last */
    SL_ARRAY(sl_group *) groups;
    sl_endpoint_list sources, sinks;
    sl_model_card card;
    sl_region region;       /* for anything that should live as long as the graph */
    int64_t folding_credit; /* bytes that may still be computed ahead of time */
    sl_locals prepared;     /* what the nodes of its consuming programs share */
};

#define SL_EACH_NODE(node, graph) for (sl_node *node = (graph)->first; node; node = node->next)

static inline bool sl_value_constant(const sl_value *value) {
    return value && value->tensor.data && !value->symbolic;
}

/* All its results are constants already, so nothing needs to run it. */
static inline bool sl_node_is_folded(const sl_node *node) {
    for (int i = 0; i < node->out_count; i++)
        if (!sl_value_constant(node->out[i])) return false;
    return true;
}

/* Whether a product can pack it ahead of time. */
static inline bool sl_value_is_weight(const sl_value *value) {
    return sl_value_constant(value) && value->tensor.dtype == SL_F32 && value->tensor.rank == 2;
}

/* How many of these inputs or outputs users see. */
static inline size_t sl_terminals_shown(const sl_terminal terminals[], size_t count) {
    while (count > 0 && terminals[count - 1].hidden) count--;
    return count;
}

/* The index of the row space of that symbol, or -1. */
int sl_graph_find_space(const sl_graph *graph, sl_dim symbol);
/* Its size when the symbols have these values; 0 if that leaves it open. */
int64_t sl_value_bytes(const sl_graph *graph, const sl_value *value, sl_symbol_lookup *lookup,
                       void *context);

sl_graph *sl_graph_create(const char *name);
/* An empty graph that `graph` owns, in which dimensions and row spaces mean the same. */
sl_graph *sl_graph_add_subgraph(sl_graph *graph, const char *name);
/* A copy that shares the constants' data. */
sl_graph *sl_graph_clone(const sl_graph *graph);
void sl_graph_destroy(sl_graph *graph);

/* Names are copied. `type` has a dtype, a rank and a shape in graph->symbols; a symbolic first
 * dimension should be graph->rows. */
sl_value *sl_graph_input(sl_graph *graph, const char *name, const sl_tensor *type, bool optional);
bool sl_graph_output(sl_graph *graph, const char *name, sl_value *value);
/* Shares the data of a dense tensor that has a buffer, and copies that of one that has none. */
sl_value *sl_graph_constant(sl_graph *graph, const char *name, const sl_tensor *tensor);
/* A constant of int64: a list, or one number without axes where count is -1. */
sl_value *sl_graph_integers(sl_graph *graph, const char *name, const int64_t values[], int count);
sl_group *sl_graph_group(sl_graph *graph, const char *name); /* found, or added */

/* Adding a node takes three steps: sl_node_create, then setting its operands and attributes, then
 * sl_graph_insert. `inputs` may be fewer than the operator's ports, and may hold NULLs. */
sl_node *sl_node_create(sl_graph *graph, const sl_op *op, const char *name,
                        sl_value *const inputs[], int input_count);
/* The attribute of that name, marked as given, for the caller to fill; NULL if there is none. Text
 * and lists must live in graph->region, and a tensor must be a constant value's. */
sl_attr *sl_node_attr(sl_node *node, const char *name);
/* Puts the node before `before`, or last for NULL, and creates its outputs, named NODE.PORT. It
 * checks operands and attributes, infers the outputs' types, and computes those that are known
 * already. output_count matters only for an SL_PORT_MANY port; 0 asks the operator. The error does
 * not name the node. After a failure the graph is as it was. An operator that is lowered only
 * goes last, and its node stays outside the graph, as a list of the results. */
sl_code sl_graph_insert(sl_graph *graph, sl_node *node, sl_node *before, int output_count,
                        sl_status *st);

/* Rewriting. All but the last return false when memory runs out. */
bool sl_node_connect(sl_node *node, int input, sl_value *value);       /* of an inserted node */
bool sl_graph_replace(sl_graph *graph, sl_value *old, sl_value *with); /* for readers and outputs */
void sl_graph_remove(sl_graph *graph, sl_node *node);                  /* that nobody reads */
/* Removes the nodes that no output depends on, and frees the constants that nobody reads. */
void sl_graph_prune(sl_graph *graph);
