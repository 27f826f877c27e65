/* Symbolic dimensions.
 *
 * A dimension is an int64_t: either a plain number, or a handle to an expression in a table of
 * symbols. Expressions are kept in one form and stored once, so equal dimensions compare equal
 * with ==. At run time the table is NULL and every function here is plain arithmetic, which lets
 * one shape function serve both planning and running. Arithmetic saturates instead of wrapping. */
#pragma once

#include "engine/status.h"
#include "engine/units.h"

typedef int64_t sl_dim;
typedef struct sl_symbols sl_symbols;

sl_symbols *sl_symbols_create(void);
sl_symbols *sl_symbols_clone(const sl_symbols *symbols); /* handles mean the same in both */
void sl_symbols_destroy(sl_symbols *symbols);
/* True once the table could not grow. Results since then are meaningless. */
bool sl_symbols_failed(const sl_symbols *symbols);
/* Sets that, for other reasoning about shapes that ran out of memory and has no status. */
void sl_symbols_fail(sl_symbols *symbols);

/* The symbol of that name; symbols stand for numbers from 0 up. */
sl_dim sl_dim_named(sl_symbols *symbols, const char *name);
/* A symbol unlike any other, named after `hint`, for a size that only the data decides. */
sl_dim sl_dim_fresh(sl_symbols *symbols, const char *hint);

bool sl_dim_is_handle(const sl_symbols *symbols, sl_dim dim);
static inline bool sl_dim_known(const sl_symbols *symbols, sl_dim dim) {
    return !symbols || !sl_dim_is_handle(symbols, dim);
}
/* True only if the two are sure to differ: the test to make before refusing a shape. */
static inline bool sl_dim_differ(const sl_symbols *symbols, sl_dim a, sl_dim b) {
    return a != b && sl_dim_known(symbols, a) && sl_dim_known(symbols, b);
}
bool sl_dim_is_symbol(const sl_symbols *symbols, sl_dim dim); /* a symbol alone */
bool sl_dim_never_negative(const sl_symbols *symbols, sl_dim dim);
bool sl_dim_mentions(const sl_symbols *symbols, sl_dim dim, sl_dim symbol);
bool sl_dim_divides(sl_symbols *symbols, sl_dim divisor, sl_dim dim); /* sure to leave no rest */

/* For the two below, which are inline because every request's sizes pass through them. */
sl_dim sl_symbols_add(sl_symbols *symbols, sl_dim a, sl_dim b);
sl_dim sl_symbols_mul(sl_symbols *symbols, sl_dim a, sl_dim b);

static inline sl_dim sl_dim_add(sl_symbols *symbols, sl_dim a, sl_dim b) {
    int64_t sum;
    if (symbols) return sl_symbols_add(symbols, a, b);
    return __builtin_add_overflow(a, b, &sum) ? (a < 0 ? INT64_MIN : INT64_MAX) : sum;
}

static inline sl_dim sl_dim_mul(sl_symbols *symbols, sl_dim a, sl_dim b) {
    int64_t product;
    if (symbols) return sl_symbols_mul(symbols, a, b);
    if (!__builtin_mul_overflow(a, b, &product)) return product;
    return (a < 0) != (b < 0) ? INT64_MIN : INT64_MAX;
}

static inline sl_dim sl_dim_product(sl_symbols *symbols, const sl_dim dims[], int count) {
    sl_dim product = 1;
    for (int i = 0; i < count; i++) product = sl_dim_mul(symbols, product, dims[i]);
    return product;
}

sl_dim sl_dim_sub(sl_symbols *symbols, sl_dim a, sl_dim b);
sl_dim sl_dim_div(sl_symbols *symbols, sl_dim a, sl_dim b); /* towards zero; 0 where b is 0 */
sl_dim sl_dim_min(sl_symbols *symbols, sl_dim a, sl_dim b);
sl_dim sl_dim_max(sl_symbols *symbols, sl_dim a, sl_dim b);
/* What two sizes broadcast to; false if they are sure not to. */
bool sl_dim_broadcast(sl_symbols *symbols, sl_dim a, sl_dim b, sl_dim *out_dim);

/* Gives a symbol's value, or a negative number if it has none. */
typedef int64_t sl_symbol_lookup(void *context, sl_dim symbol);
/* False if a symbol had no value. Any thread may evaluate in a table that nobody changes. */
bool sl_dim_evaluate(const sl_symbols *symbols, sl_dim dim, sl_symbol_lookup *lookup, void *context,
                     int64_t *out_value);

sl_text sl_dim_text(const sl_symbols *symbols, sl_dim dim);                      /* rows*12 */
sl_text sl_dims_text(const sl_symbols *symbols, const sl_dim dims[], int count); /* [rows, 384] */
