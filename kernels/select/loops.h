/* The loops under top_k. They work on words of 32 bits, need no alignment, and take no empty input.
 */
#pragma once

#include <stdint.h>

#include "kernels/cpu.h"

/* What the words are, and which of them rank first. */
typedef enum { SL_LARGEST_FLOATS, SL_SMALLEST_FLOATS, SL_LARGEST_KEYS } sl_order;

enum { SL_RANKING_SLACK = 16 }; /* entries beyond a ranking's last that the loops may overwrite */

/* Candidates: their keys (see keys.h), and where in the line they stand. */
typedef struct {
    int32_t *keys, *places;
    int64_t count;
} sl_ranking;

typedef struct {
    int32_t low, high;
} sl_key_range;

typedef struct {
    /* The word that ranks first in each `block` of them. The last block may be short. */
    void (*bests)(void *to, const void *words, int64_t n, int64_t block, sl_order order);
    /* Appends the words whose key is at least `least`. They stand at `place` and on. */
    void (*collect)(sl_ranking *list, const void *words, int64_t n, int32_t place, int32_t least,
                    sl_order order);
    /* The greatest key, and a bound that at least k <= n keys reach. */
    sl_key_range (*range)(const int32_t *keys, int64_t n, int64_t k);
    /* How many keys exceed `bound`. */
    int64_t (*count_above)(const int32_t *keys, int64_t n, int32_t bound);
    /* Keeps, in order, the keys above `bound` and the first `ties` that equal it. */
    void (*keep)(sl_ranking *list, int32_t bound, int64_t ties);
    /* For each key, how many are greater, or equal and earlier. Quadratic: for short lists. */
    void (*ranks)(int32_t *to, const int32_t *keys, int64_t n);
} sl_select_kernels;

extern const sl_select_kernels sl_select_c;
extern const sl_variant sl_select_variants[];
