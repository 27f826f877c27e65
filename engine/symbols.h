/* The table behind symbolic dimensions. Only the dim*.c files look inside. */
#pragma once

#include "engine/array.h"
#include "engine/dim.h"
#include "engine/map.h"
#include "engine/region.h"

enum { SL_MAX_FACTORS = 6, SL_MAX_TERMS = 8 };

/* A coefficient times some atoms: expressions that are not sums, as their index + 1, largest first,
 * followed by zeros. */
typedef struct {
    int64_t coefficient;
    int32_t factors[SL_MAX_FACTORS];
} sl_term;

typedef enum {
    SL_EXPR_SYMBOL,
    SL_EXPR_SUM,
    SL_EXPR_QUOTIENT,
    SL_EXPR_MIN,
    SL_EXPR_MAX,
    SL_EXPR_BROADCAST,
} sl_expr_kind;

/* What makes two expressions equal. It has no padding, so that its bytes are a key. */
typedef struct {
    int32_t kind;
    int32_t count;               /* of a sum's terms */
    sl_dim a, b;                 /* the operands of the other kinds */
    sl_term terms[SL_MAX_TERMS]; /* highest degree first */
} sl_form;

typedef struct {
    sl_form form;
    const char *name; /* a symbol's */
    bool named;       /* sl_dim_named finds it */
    int64_t low, high;
    int weight; /* its size as a tree, which bounds the cost of walking it */
    sl_dim handle;
} sl_expr;

struct sl_symbols {
    SL_ARRAY(sl_expr *) exprs;
    sl_map by_form, by_name;
    sl_region region;
    bool failed;
};

/* Handles are counted up from a number that no shape arithmetic meets. */
#define SL_FIRST_HANDLE (-INT64_C(0x5ace000000000000))

static inline const sl_expr *sl_expr_of(const sl_symbols *symbols, sl_dim dim) {
    return sl_dim_known(symbols, dim) ? NULL : symbols->exprs.items[dim - SL_FIRST_HANDLE];
}
static inline sl_dim sl_factor_dim(int32_t factor) { return SL_FIRST_HANDLE + factor - 1; }

/* The handle of an expression like this one, which is added if it is new. */
sl_dim sl_symbols_intern(sl_symbols *symbols, const sl_expr *expr);
/* A symbol of either sign, for an expression too intricate to keep. */
sl_dim sl_symbols_opaque(sl_symbols *symbols);
