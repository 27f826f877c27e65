/* The operator interface. An operator is one sl_op in one file under nodes/. */
#pragma once

#include "engine/carry.h"

typedef struct sl_node sl_node;
typedef struct sl_locals sl_locals;
typedef struct sl_graph sl_graph;
typedef struct sl_frame sl_frame;

enum {
    SL_PORT_T = 1 << 0,        /* all ports with this flag, outputs too, have one type */
    SL_PORT_OPTIONAL = 1 << 1, /* may be left out; the call then holds NULL */
    SL_PORT_MANY = 1 << 2,     /* the last port only: stands for one or more */
    /* Its contents decide the outputs' shapes. A config key or an ONNX attribute of the port's name
     * is shorthand for a constant. While planning, an int64 parameter may hold symbolic dimensions.
     */
    SL_PORT_PARAMETER = 1 << 3,
    /* A parameter that only gives the output's size, so the elements do not depend on it. */
    SL_PORT_SIZE = 1 << 4,
    SL_PORT_STRIDED = 1 << 5, /* an input that may have any strides; others are dense */
    SL_PORT_RAGGED = 1 << 6,  /* an input that may be ragged, or an output that is */
};

/* Tables of ports and of attributes end with a zeroed entry. */
typedef struct {
    const char *name;
    unsigned types; /* an input: those it takes. An output without SL_PORT_T: the one it gives */
    unsigned flags;
    const char *onnx; /* the ONNX attribute for this parameter, where its name differs */
} sl_port;

typedef enum {
    SL_ATTR_INTEGER,
    SL_ATTR_BOOL, /* in .integer */
    SL_ATTR_REAL,
    SL_ATTR_CHOICE, /* in .integer: an index into choices */
    SL_ATTR_DTYPE,  /* in .integer */
    SL_ATTR_TEXT,
    SL_ATTR_PATH, /* in .text; a config's is relative to the config */
    SL_ATTR_INTEGERS,
    SL_ATTR_MAP, /* has no value here: only of operators that the config loader builds itself */
    SL_ATTR_TENSOR,
} sl_attr_kind;

/* An attribute's value on one node. The graph owns what it points to. */
typedef struct {
    bool given; /* false while it is the default */
    int64_t integer;
    double real;
    const char *text;
    const int64_t *integers;
    int count; /* of integers */
    const sl_tensor *tensor;
} sl_attr;

typedef struct {
    const char *name;
    sl_attr_kind kind;
    const char *summary;
    sl_attr preset; /* the default */
    bool required;
    const char *const *choices; /* ends with NULL */
    const char *onnx;           /* its name in ONNX, where that differs */
} sl_attribute;

/* What a successful run adds to its pipeline's counters. */
typedef struct {
    uint64_t tokens, truncated;
} sl_tally;

/* One use of an operator: on planned values while planning, on a batch while running. */
typedef struct {
    const sl_node *node;
    const sl_attr *attr;        /* in the order of the operator's table */
    const sl_tensor *const *in; /* an entry for every declared port at least */
    sl_tensor *const *out;      /* likewise, and never NULL */
    int in_count, out_count;
    sl_symbols *symbols; /* NULL at run time */
    sl_status *st;

    void *state;          /* set by prepare; read-only and shared by all replicas after that */
    uint32_t absorbed;    /* set by prepare: bit i if run never reads constant input i's data */
    size_t scratch_bytes; /* set by reshape, which may size it by `threads` */
    void *scratch;        /* for run: that many bytes, aligned to SL_ALIGNMENT */
    int threads;          /* the team that run may use through sl_parallel */
    sl_locals *locals;    /* see sl_call_local */
    sl_tally *tally;
    sl_carry *carry; /* NULL where the rows at hand are a whole stream */
    sl_frame *frame; /* the executor's, or NULL; see sl_frame_run_inside */
} sl_call;

enum {
    /* Output elements are copies of elements of the SL_PORT_T inputs, so the planner may pass
     * symbolic dimensions through run. */
    SL_OP_MOVES = 1 << 0,
    /* run reads its inputs' shapes alone, and is also called while planning, with `symbols` set. */
    SL_OP_READS_SHAPE = 1 << 1,
    /* The data decides the outputs' sizes: reshape is called only while planning, and run gives the
     * outputs their shapes and their own data. The executor releases them, also after a failure. */
    SL_OP_ALLOCATES = 1 << 2,
    SL_OP_INTERNAL = 1 << 3, /* made by the planner; configs cannot name it */
    /* On a constant float32 matrix it is not folded until the result is needed, since a product can
     * pack its weights straight from the original. */
    SL_OP_FOLDS_LATE = 1 << 4,
    /* It keeps rows apart though some of its values hold them end to end, where no axis shows it.
     */
    SL_OP_PACKED = 1 << 5,
    /* It reads and sets call->carry, so run is called even when every output is empty. */
    SL_OP_REMEMBERS = 1 << 6,
    /* Its effect goes beyond its outputs, so it never stands in for a node that looks the same. */
    SL_OP_UNIQUE = 1 << 7,
    SL_OP_KEPT = 1 << 8, /* it stays in the graph though nobody reads it */
    /* It ties rows together only by rounding them all to one scale. */
    SL_OP_ROUNDS_TOGETHER = 1 << 9,
};

enum { SL_AXIS_MIXED = -1 };

typedef struct sl_op {
    const char *name;    /* snake_case, as configs write it */
    const char *summary; /* one sentence for the operator reference */
    const char *onnx;    /* the ONNX operator with the same operands and meaning, or NULL */
    const sl_port *inputs, *outputs;
    const sl_attribute *attributes; /* may be NULL */
    unsigned flags;
    const void *detail; /* for code that a family of operators shares */

    /* Optional. How many outputs an SL_PORT_MANY port has, for a loader that does not know. */
    int (*count_outputs)(const sl_node *node);
    /* Optional. Checks or sets what the port tables cannot say about types. Planning only; ranks
     * may be unknown. */
    sl_code (*retype)(sl_call *call);
    /* Checks shapes and sets each output's rank and shape, with sl_dim_ arithmetic on
     * call->symbols. Called while planning (once all ranks and parameters are known; state is NULL)
     * and before each run. It reads the data of parameters only. */
    sl_code (*reshape)(sl_call *call);
    /* Optional. The output axis that `axis` of an input becomes, if entry i of every output depends
     * on entry i of that axis alone, in the same way for all i; else SL_AXIS_MIXED, the default.
     * An axis may also become the outer factor of a larger one, and back. Planning only. */
    int (*map_axis)(const sl_call *call, int input, int axis);
    /* Set by an operator that changes the number of rows: about how many rows in make one row out.
     * Axis 0 of its input 0 holds rows, and so does that of each output, as a symbol that names
     * them. It sees one request's rows at a time. */
    int64_t (*rows_per_row)(const sl_node *node);
    /* Optional. Fills the allocated outputs from inputs that hold symbolic dimensions; false if it
     * cannot. Planning only. */
    bool (*derive)(sl_call *call);

    /* Optional. Builds call->state from attributes, types and constant inputs (those with data).
     * Shapes may be symbolic and ranks unknown. destroy is called on any state left, even on
     * failure. */
    sl_code (*prepare)(sl_call *call);
    void (*destroy)(void *state);
    /* Optional. Shows the large buffers of that state, so that they can be kept near its cores. */
    void (*each_weight)(const void *state, sl_buffer_visitor *visit, void *context);
    /* Optional. Sets each output's data and strides to a view of input 0, or returns false. Where
     * there is no view, or its readers cannot take it, the executor calls run instead. */
    bool (*view)(sl_call *call);
    /* Fills the outputs, which are allocated and dense. Never blocks and does not allocate. Skipped
     * when every output is empty. Bad data earns SL_INVALID_INPUT; the executor names the node. */
    sl_code (*run)(sl_call *call);

    /* In place of all the functions above, for an operator that is a formula in others: appends
     * their nodes to the graph, and points each of node->out at a value. See engine/formula.h. */
    sl_code (*lower)(sl_graph *graph, sl_node *node, sl_status *st);
} sl_op;

int sl_port_count(const sl_port *ports);
int sl_attribute_count(const sl_attribute *attributes);
/* The port that operand or result `index` belongs to. */
const sl_port *sl_port_at(const sl_port *ports, int index);

/* A pointer, NULL at first, that this replica keeps under `key` (the address of something static)
 * for all its nodes: a place for a cache. destroy ends it with the replica. NULL without memory.
 * In prepare, if call->locals is set, it is the graph that keeps it, for nodes to share state. */
void **sl_call_local(sl_call *call, const void *key, void (*destroy)(void *));

/* Turns a possibly negative axis into 0..rank-1, or fails the call. */
sl_code sl_call_axis(const sl_call *call, int64_t axis, int rank, int *out_axis);
/* reshape for an operator whose output is shaped like input 0. */
sl_code sl_same_shape(sl_call *call);
/* Widens `shape` by NumPy's broadcasting rule to cover `other` too, or fails the call. */
sl_code sl_broadcast_shape(const sl_call *call, sl_tensor *shape, const sl_tensor *other);
/* map_axis for an element-wise operator, with broadcasting. */
int sl_broadcast_axis(const sl_call *call, int input, int axis);
/* The strides at which `tensor` is read when it is broadcast to `rank` axes. */
void sl_broadcast_strides(const sl_tensor *tensor, int rank, int64_t out_strides[]);
