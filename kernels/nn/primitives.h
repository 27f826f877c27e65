/* oneDNN's fast primitives are made for fixed shapes, so each thread of a replica keeps those that
 * it has used lately. They hang on the `cache` of sl_gemm_rows. */
#pragma once

#include "kernels/nn/onednn.h"

/* Tells primitives apart. What does not apply stays zero. */
typedef struct {
    int64_t m, k, n, threads;
    int64_t strides[5]; /* of A, B and C, without packed weights */
    sl_dnnl_conv conv;
} sl_primitive_key;

enum { SL_MOST_PRIMITIVES = 384 };

typedef struct sl_primitives {
    struct sl_primitive_entry {
        uint64_t last_use;
        sl_dnnl_primitive *primitive;
        sl_primitive_key key;
    } entries[SL_MOST_PRIMITIVES];
    uint64_t uses;
    sl_buffer *scratch, *dense_a, *dense_b, *dense_c;
    struct sl_primitives *next; /* for the team's next thread */
} sl_primitives;

/* Gives each of `threads` its own. */
sl_code sl_primitives_provide(void **cache, int threads, sl_status *st);

/* It may give NULL, which is kept like any other answer. */
typedef sl_code sl_primitive_maker(const sl_primitive_key *key, const void *context,
                                   sl_dnnl_primitive **out_primitive, sl_status *st);
/* The primitive lasts until the next call. */
sl_code sl_primitives_find(sl_primitives *kept, const sl_primitive_key *key,
                           sl_primitive_maker *make, const void *context,
                           sl_dnnl_primitive **out_primitive, sl_status *st);
sl_code sl_primitives_run(sl_primitives *kept, sl_dnnl_primitive *primitive,
                          sl_dnnl_operands operands, sl_status *st);
/* Memory of at least that size, with no particular contents; or NULL. */
void *sl_primitives_reserve(sl_buffer **buffer, size_t bytes);

typedef sl_code sl_primitive_task(const void *context, int64_t item, sl_primitives *kept,
                                  sl_status *st);
/* As sl_parallel, for items on primitives of one thread. The team is ours: oneDNN would start a
 * smaller one where it sees fit, and libgomp would then end the pinned threads that it leaves out.
 */
sl_code sl_primitives_share(void **cache, int threads, int64_t count, double item_ns,
                            sl_primitive_task *task, const void *context, sl_status *st);
