#include "kernels/select/loops.h"

#include <string.h>

#include "kernels/select/keys.h"

static int32_t key_at(const void *words, int64_t index, sl_order order) {
    int32_t bits;
    memcpy(&bits, (const int32_t *)words + index, sizeof bits);
    if (order == SL_LARGEST_KEYS) return bits;
    int32_t key = (int32_t)sl_float_key(bits, INT32_MAX, 0x7f800000);
    return order == SL_LARGEST_FLOATS ? key : ~key;
}

static void bests(void *to, const void *words, int64_t n, int64_t block, sl_order order) {
    for (int64_t first = 0; first < n; first += block) {
        int64_t best = first;
        for (int64_t i = first; i < SL_MIN(first + block, n); i++)
            if (key_at(words, i, order) > key_at(words, best, order)) best = i;
        memcpy((int32_t *)to + first / block, (const int32_t *)words + best, sizeof(int32_t));
    }
}

static void append(sl_ranking *list, int32_t key, int32_t place) {
    list->keys[list->count] = key;
    list->places[list->count++] = place;
}

static void collect(sl_ranking *list, const void *words, int64_t n, int32_t place, int32_t least,
                    sl_order order) {
    for (int32_t i = 0; i < n; i++) {
        int32_t key = key_at(words, i, order);
        if (key >= least) append(list, key, place + i);
    }
}

static sl_key_range range(const int32_t *keys, int64_t n, int64_t k) {
    sl_key_range found = {keys[0], keys[0]};
    for (int64_t i = 0; i < k; i++) found.low = SL_MIN(found.low, keys[i]);
    for (int64_t i = 0; i < n; i++) found.high = SL_MAX(found.high, keys[i]);
    return found;
}

static int64_t count_above(const int32_t *keys, int64_t n, int32_t bound) {
    int32_t count = 0;
    for (int64_t i = 0; i < n; i++) count += keys[i] > bound;
    return count;
}

static void keep(sl_ranking *list, int32_t bound, int64_t ties) {
    const int64_t n = list->count;
    list->count = 0;
    for (int64_t i = 0; i < n; i++)
        if (list->keys[i] > bound || (list->keys[i] == bound && ties-- > 0))
            append(list, list->keys[i], list->places[i]);
}

static void ranks(int32_t *to, const int32_t *keys, int64_t n) {
    for (int64_t i = 0; i < n; i++) {
        int32_t before = 0;
        for (int64_t j = 0; j < i; j++) before += keys[j] >= keys[i];
        to[i] = before + (int32_t)count_above(keys + i, n - i, keys[i]);
    }
}

const sl_select_kernels sl_select_c = {bests, collect, range, count_above, keep, ranks};
SL_DEFINE_VARIANTS(sl_select_kernels, sl_select);
