/* Writes an ONNX graph in memory. When memory runs out, calls do nothing and packing fails. */
#pragma once

#include "engine/array.h"
#include "engine/region.h"
#include "engine/tensor.h"

/* A value of the graph; 0 for none. */
typedef int sl_wire;

typedef SL_ARRAY(int) sl_tags;

/* A zeroed one is empty. */
typedef struct {
    /* Large constants are named by their address instead of being copied. They must then outlive
     * whatever is compiled from the graph. */
    bool by_address;
    bool failed;
    int64_t constant_bytes;
    sl_wire zero;
    SL_ARRAY(struct sl_draft_entry *) entries; /* by wire, from 1 */
    SL_ARRAY(sl_wire) outputs;
    sl_region region;
} sl_draft;

void sl_draft_deinit(sl_draft *g);
/* Zeroed memory that lasts as long as the graph, or NULL. */
void *sl_draft_alloc(sl_draft *g, size_t count, size_t size);

/* A negative size is left open. `tag` is the caller's own. */
sl_wire sl_draft_input(sl_draft *g, sl_dtype dtype, int rank, const int64_t shape[], int tag);
void sl_draft_output(sl_draft *g, sl_wire wire);

/* This one borrows the dense tensor's data. With `lasting`, that outlives the compiled model. */
sl_wire sl_draft_constant(sl_draft *g, const sl_tensor *tensor, bool lasting);
sl_wire sl_draft_real(sl_draft *g, double value);                      /* one float32 */
sl_wire sl_draft_integer(sl_draft *g, int64_t value);                  /* one int32, wrapped */
sl_wire sl_draft_list(sl_draft *g, const int64_t values[], int count); /* int64 */
#define SL_LIST(g, ...)                                                                            \
    sl_draft_list(g, (const int64_t[]){__VA_ARGS__},                                               \
                  (int)(sizeof((const int64_t[]){__VA_ARGS__}) / sizeof(int64_t)))

/* BitwiseAnd or BitwiseXor of int32. It may add an input with the tag SL_DRAFT_ZERO, for one int32
 * 0 without axes. */
sl_wire sl_draft_bitwise(sl_draft *g, const char *op, sl_wire a, sl_wire b);
enum { SL_DRAFT_ZERO = -2 };

/* Whether the wire is a constant with one element. */
bool sl_draft_is_number(const sl_draft *g, sl_wire wire);

/* Returns the first output; the others have the numbers that follow. */
sl_wire sl_draft_node(sl_draft *g, const char *op, const sl_wire in[], int in_count, int out_count);
#define SL_NODE(g, op, ...)                                                                        \
    sl_draft_node(g, op, (const sl_wire[]){__VA_ARGS__},                                           \
                  (int)(sizeof((const sl_wire[]){__VA_ARGS__}) / sizeof(sl_wire)), 1)

/* These give an attribute to the node that makes `wire`, and return that. */
sl_wire sl_draft_with(sl_draft *g, sl_wire wire, const char *name, int64_t value);
sl_wire sl_draft_with_list(sl_draft *g, sl_wire wire, const char *name, const int64_t values[],
                           int count);
sl_wire sl_draft_with_text(sl_draft *g, sl_wire wire, const char *name, const char *text);

sl_wire sl_draft_cast(sl_draft *g, sl_wire x, sl_dtype to);

/* The model's bytes, for the caller to free, without what no output needs. out_inputs gets the tags
 * of the inputs that remain, in order. */
sl_code sl_draft_pack(sl_draft *g, sl_string *out_bytes, sl_tags *out_inputs, sl_status *st);
