/* The operands and attributes of `lookup_sum`. */
#pragma once

#include "engine/op.h"

/* With a gain, the sum is normalised along its last axis. The terms' operands follow in order: a
 * float32 table of two axes and its ids for a look-up, and one tensor for a dense term. All terms
 * broadcast against each other, but every table is as wide as the sum. */
enum { SL_LOOKUP_SUM_GAIN, SL_LOOKUP_SUM_BIAS, SL_LOOKUP_SUM_FIRST };
enum { SL_LOOKUP_SUM_TERMS, SL_LOOKUP_SUM_NAMES, SL_LOOKUP_SUM_EPSILON };
enum { SL_LOOKUP_SUM_MOST_TERMS = 8 };

typedef enum {
    SL_TERM_DENSE,
    SL_TERM_GATHER, /* a negative index counts from the end */
    SL_TERM_IDS,
    SL_TERM_PADDED_IDS,
} sl_term_kind;

/* The `terms` attribute holds an array of these, as integers. */
typedef struct {
    int64_t kind, padding;
    int64_t name_at, name_bytes; /* the original node's name within `names`, for errors */
} sl_term;

enum { SL_TERM_INTEGERS = sizeof(sl_term) / sizeof(int64_t) };

static inline const sl_term *sl_lookup_sum_terms(const sl_attr attr[], int *out_count) {
    *out_count = attr[SL_LOOKUP_SUM_TERMS].count / SL_TERM_INTEGERS;
    return (const sl_term *)attr[SL_LOOKUP_SUM_TERMS].integers;
}
