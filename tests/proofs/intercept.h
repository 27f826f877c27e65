/* Included first in all code that is explored. It hands atomics to the explorer, and the clock,
 * semaphores and the like to stand_ins.c. */
#pragma once

#include <stdatomic.h>

#include "tests/proofs/explorer.h"

/* Statistics wake nobody and would multiply the states, so they stay 0. */
#define EXPLORE_IS(place, name) (__builtin_strstr(place, name) != NULL)
#define EXPLORE_SKIPS(place)                                                                       \
    (EXPLORE_IS(place, "twice_ns") || EXPLORE_IS(place, "computing_ns") ||                         \
     EXPLORE_IS(place, "counter") || EXPLORE_IS(place, "->taken") ||                               \
     EXPLORE_IS(place, "->reached"))

#define EXPLORE(access, place, operand, expected)                                                  \
    (EXPLORE_SKIPS(#place) ? 0                                                                     \
                           : explore_atomic(__func__, access, (void *)(place), sizeof *(place),    \
                                            (uint64_t)(operand), expected))
#define EXPLORE_VALUE(access, place, operand)                                                      \
    ((__typeof__((void)0, *(place)))EXPLORE(access, place, operand, NULL))

/* The forms without an order are defined by these. */
#undef atomic_load_explicit
#undef atomic_store_explicit
#undef atomic_exchange_explicit
#undef atomic_compare_exchange_strong_explicit
#undef atomic_compare_exchange_weak_explicit
#define atomic_load_explicit(place, order) EXPLORE_VALUE(EXPLORE_LOAD, place, 0)
#define atomic_store_explicit(place, value, order)                                                 \
    EXPLORE((order) == memory_order_seq_cst ? EXPLORE_SWAP : EXPLORE_WEAK_STORE, place, value, NULL)
#define atomic_exchange_explicit(place, value, order) EXPLORE_VALUE(EXPLORE_SWAP, place, value)
#define atomic_compare_exchange_strong_explicit(place, expected, value, success, failure)          \
    EXPLORE(EXPLORE_SWAP_IF, place, value, expected)
#define atomic_compare_exchange_weak_explicit atomic_compare_exchange_strong_explicit

#undef atomic_fetch_add
#undef atomic_fetch_sub
#undef atomic_fetch_or
#undef atomic_fetch_add_explicit
#undef atomic_fetch_sub_explicit
#define atomic_fetch_add(place, value) EXPLORE_VALUE(EXPLORE_ADD, place, value)
#define atomic_fetch_sub(place, value) EXPLORE_VALUE(EXPLORE_ADD, place, -(uint64_t)(value))
#define atomic_fetch_or(place, value) EXPLORE_VALUE(EXPLORE_OR, place, value)
#define atomic_fetch_add_explicit(place, value, order) atomic_fetch_add(place, value)
#define atomic_fetch_sub_explicit(place, value, order) atomic_fetch_sub(place, value)

/* Any other would pass unseen. */
#undef atomic_fetch_and
#undef atomic_fetch_xor
#undef atomic_fetch_or_explicit
#undef atomic_fetch_and_explicit
#undef atomic_fetch_xor_explicit
#undef atomic_flag_test_and_set
#undef atomic_thread_fence

#define sl_now_ns explored_now_ns
