/* What the unit tests share. Every helper fails the test instead of returning an error. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "engine/plan.h"

#define SL_LIST(type, ...)                                                                         \
    (const type[]){__VA_ARGS__}, (int)SL_COUNT_OF(((const type[]){__VA_ARGS__}))
#define SL_DIMS(...) SL_LIST(sl_dim, __VA_ARGS__)

/* The call must succeed; `st` in scope holds its message. */
#define assert_ok(call)                                                                            \
    do {                                                                                           \
        if ((call) != SL_OK) fail_msg("%s", st.text);                                              \
    } while (0)
#define assert_contains(text, part) sl_test_contains(text, part, __FILE__, __LINE__)
void sl_test_contains(const char *text, const char *part, const char *file, int line);

uint64_t sl_test_random(uint64_t *seed);
void sl_test_fill(float *values, size_t count, uint64_t *seed); /* evenly within -1..1 */

/* A tensor with a copy of `data`, or random numbers for NULL. The caller releases it. */
sl_tensor sl_test_tensor(sl_dtype dtype, const void *data, const sl_dim shape[], int rank);
/* Types and shapes are equal, and numbers within `tolerance`; NaN equals NaN. */
void sl_test_close(const sl_tensor *got, const sl_tensor *want, double tolerance);

sl_value *sl_test_input(sl_graph *graph, const char *name, sl_dtype dtype, const sl_dim shape[],
                        int rank);
sl_value *sl_test_constant(sl_graph *graph, sl_dtype dtype, const void *data, const sl_dim shape[],
                           int rank);
/* Appends a node and returns its first output. `attributes` is NULL or, for numbers, choices and
 * lists of integers, as in "axis=1 epsilon=1e-5 mode=cls to=int64 perm=1,0". */
sl_value *sl_test_node(sl_graph *graph, const sl_op *op, const char *attributes,
                       sl_value *const inputs[], int count);
#define SL_NODE(graph, op, attributes, ...)                                                        \
    sl_test_node(graph, op, attributes, (sl_value *const[]){__VA_ARGS__},                          \
                 (int)(sizeof((sl_value *[]){__VA_ARGS__}) / sizeof(void *)))

/* Plans a graph, which it takes, with every stage on that device. */
sl_code sl_test_plan(sl_graph *graph, const sl_device *device, bool stage_per_node,
                     sl_plan **out_plan, sl_status *st);
