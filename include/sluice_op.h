/* Operators of your own for Sluice. See docs/plugins.md.
 *
 * A plugin is a shared library that includes this header and ends with SLUICE_OP_PLUGIN. It links
 * to nothing of Sluice's. A pipeline file loads it with `plugins: [libmine.so]`.
 *
 * An operator is a function of its inputs and attributes alone. Sluice may compute it while
 * loading, on made-up data too, run it once for two equal nodes, and run it again on the same rows.
 * Its functions are called on Sluice's threads, several at once. No exception may leave them, and
 * nothing that they are given outlives the call. */
#ifndef SLUICE_OP_H
#define SLUICE_OP_H

#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Rises when this header gains anything. Sluice loads plugins of its own version and of every
 * earlier one. New fields come last, and zero in them means what was so before. */
#define SLUICE_OP_ABI 1

enum {
    SLUICE_OP_MAX_RANK = 8,
    SLUICE_OP_MAX_PORTS = 16, /* inputs, and as many outputs */
    SLUICE_OP_MAX_ATTRIBUTES = 32
};

/* Element types. Each is one bit, so that an input can take several. */
enum {
    SLUICE_OP_FLOAT32 = 1 << 0,
    SLUICE_OP_FLOAT16 = 1 << 1,
    SLUICE_OP_BFLOAT16 = 1 << 2,
    SLUICE_OP_FLOAT64 = 1 << 3,
    SLUICE_OP_INT8 = 1 << 4,
    SLUICE_OP_INT16 = 1 << 5,
    SLUICE_OP_INT32 = 1 << 6,
    SLUICE_OP_INT64 = 1 << 7,
    SLUICE_OP_UINT8 = 1 << 8,
    SLUICE_OP_BOOL = 1 << 9,    /* one byte, 0 or 1 */
    SLUICE_OP_STRING = 1 << 10, /* a sluice_op_string of valid UTF-8 */
    SLUICE_OP_BYTES = 1 << 11   /* a sluice_op_string */
};

typedef struct sluice_op_string {
    const char *data; /* not terminated */
    size_t size;
} sluice_op_string;

/* Row-major, without gaps. An input's data is only to be read. */
typedef struct sluice_op_tensor {
    uint32_t type;
    int32_t rank;
    int64_t sizes[SLUICE_OP_MAX_RANK];
    int64_t count; /* of elements */
    void *data;
} sluice_op_tensor;

/* The size of an axis. While a pipeline is planned it may stand for an expression, such as
 * rows * 2, so it is only to be copied, or given to the functions at the end of this header. */
typedef struct sluice_op_size {
    int64_t opaque;
} sluice_op_size;

typedef struct sluice_op_shape {
    uint32_t type;
    int32_t rank;
    sluice_op_size sizes[SLUICE_OP_MAX_RANK];
} sluice_op_shape;

enum {
    SLUICE_OP_OPTIONAL = 1 << 0,  /* an input that may be left out; its pointer is then NULL */
    SLUICE_OP_SAME_TYPE = 1 << 1, /* all ports with this flag, outputs too, have one type */
    SLUICE_OP_WHOLE = 1 << 2      /* an input without rows, which every row may read, as weights */
};

/* Names of operators, ports and attributes are letters, digits and underscores, up to 64 bytes,
 * and do not start with a digit. */
typedef struct sluice_op_port {
    const char *name;
    uint32_t types; /* those that an input takes; an output's one, or 0 with SLUICE_OP_SAME_TYPE */
    uint32_t flags;
} sluice_op_port;

/* Kinds of attributes, and the fields of sluice_op_value that they fill. */
enum {
    SLUICE_OP_INTEGER = 1, /* integer */
    SLUICE_OP_REAL = 2,    /* real */
    SLUICE_OP_FLAG = 3,    /* integer: 0 or 1 */
    SLUICE_OP_CHOICE = 4,  /* integer: an index into choices */
    SLUICE_OP_TEXT = 5,    /* text */
    SLUICE_OP_PATH = 6,    /* text: what the pipeline file gives is joined to its folder */
    SLUICE_OP_INTEGERS = 7 /* integers and count */
};

typedef struct sluice_op_value {
    int64_t integer;
    double real;
    const char *text;
    const int64_t *integers;
    size_t count;
} sluice_op_value;

/* A key of the node in the pipeline file. */
typedef struct sluice_op_attribute {
    const char *name;
    uint32_t kind;
    uint32_t required;          /* not 0 if it has no default */
    sluice_op_value preset;     /* the default */
    const char *const *choices; /* of a SLUICE_OP_CHOICE; ends with NULL */
} sluice_op_attribute;

/* What an operator's functions return. */
enum {
    SLUICE_OP_OK = 0,
    SLUICE_OP_INVALID = 1, /* the data or the attributes are wrong: `invalid_input` */
    SLUICE_OP_FAILED = 2   /* anything else: `internal` */
};

/* One use of an operator. */
typedef struct sluice_op_call {
    const sluice_op_value *const *attributes; /* in the order of the operator's table */
    void *state;                              /* set by prepare, and only read by run */
    sluice_op_size scratch_bytes;             /* set by shape */
    void *scratch; /* for run: that many bytes, its own, uninitialised and aligned to 64 */

    /* For the functions at the end of this header. */
    char *message;
    size_t message_size;
    int64_t (*compute)(struct sluice_op_call *call, int operation, int64_t a, int64_t b);
    char *(*allocate)(struct sluice_op_call *call, size_t bytes);
} sluice_op_call;

enum {
    /* A row of an output may depend on any other. Each request runs whole and alone. */
    SLUICE_OP_ROWS_TIED = 0,
    /* Axis 0 of every output, and of every input but the SLUICE_OP_WHOLE ones, is the rows. Row i
     * of the outputs depends on row i of those inputs alone: not on i, nor on the number of rows.
     * Different callers' requests then share a batch, and large ones are cut. */
    SLUICE_OP_ROWS_INDEPENDENT = 1
};

/* Its tables end with a zeroed entry, and last as long as the library. `in` and `out` below are in
 * their order. */
typedef struct sluice_op {
    const char *name;
    const sluice_op_port *inputs, *outputs; /* at least one of each */
    const sluice_op_attribute *attributes;  /* may be NULL */
    uint32_t rows;

    /* Checks the inputs' shapes, and sets the rank and sizes of each output, whose type is given.
     * Called while planning, and before each run, when every size is known. It has no state.
     * NULL gives every output the shape of the first input. */
    int (*shape)(sluice_op_call *call, const sluice_op_shape *const in[],
                 sluice_op_shape *const out[]);
    /* Optional. Sets call->state for one node, while loading and perhaps more than once. Only
     * constant inputs have data. In the others, a rank, size or count that is still open is -1. */
    int (*prepare)(sluice_op_call *call, const sluice_op_tensor *const in[]);
    /* Optional. Called once for each state other than NULL, even if its prepare failed. */
    void (*destroy)(void *state);
    /* Fills every element of the outputs, and should not block. Not called if they are all empty.
     * After a failure the batch is run again in parts, so that only the guilty request fails. */
    int (*run)(sluice_op_call *call, const sluice_op_tensor *const in[],
               const sluice_op_tensor *const out[]);
} sluice_op;

typedef struct sluice_op_plugin {
    uint32_t abi;
    const sluice_op *const *ops; /* ends with NULL */
} sluice_op_plugin;

__attribute__((visibility("default"))) const sluice_op_plugin *sluice_op_entry(void);

/* Defines the entry point, once in a library: SLUICE_OP_PLUGIN(&first_op, &second_op) */
#define SLUICE_OP_PLUGIN(...)                                                                      \
    const sluice_op_plugin *sluice_op_entry(void) {                                                \
        static const sluice_op *const sluice_op_list[] = {__VA_ARGS__, NULL};                      \
        static const sluice_op_plugin sluice_op_self = {SLUICE_OP_ABI, sluice_op_list};            \
        return &sluice_op_self;                                                                    \
    }

/* Says why, for the caller to read, and returns `code`. */
__attribute__((format(printf, 3, 4))) static inline int
sluice_op_fail(sluice_op_call *call, int code, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(call->message, call->message_size, format, arguments);
    va_end(arguments);
    return code;
}

/* For run: room for the bytes of output strings, which Sluice frees; NULL without memory. An output
 * string may also point into an input, the scratch, the state or a literal. */
static inline char *sluice_op_allocate(sluice_op_call *call, size_t bytes) {
    return call->allocate(call, bytes);
}

enum {
    SLUICE_OP_ADD = 0,
    SLUICE_OP_SUBTRACT = 1,
    SLUICE_OP_MULTIPLY = 2,
    SLUICE_OP_DIVIDE = 3, /* towards zero; 0 where b is 0 */
    SLUICE_OP_MIN = 4,
    SLUICE_OP_MAX = 5
};

/* For shape: a number as a size. */
static inline sluice_op_size sluice_op_fixed(int64_t number) {
    sluice_op_size size = {number};
    return size;
}

/* For shape: arithmetic on sizes, which saturates. */
static inline sluice_op_size sluice_op_compute(sluice_op_call *call, sluice_op_size a,
                                               int operation, sluice_op_size b) {
    return sluice_op_fixed(call->compute(call, operation, a.opaque, b.opaque));
}

/* For shape: the size as a number; negative while it depends on the request. */
static inline int64_t sluice_op_known(sluice_op_size size) {
    return size.opaque < 0 ? -1 : size.opaque;
}

/* For shape: whether two sizes are sure to differ. It is the test to make before refusing a shape,
 * and what it lets pass while planning it catches before a run. */
static inline int sluice_op_differ(sluice_op_size a, sluice_op_size b) {
    return a.opaque >= 0 && b.opaque >= 0 && a.opaque != b.opaque;
}

#ifdef __cplusplus
}
#endif

#endif
