#include "kernels/select/sort.h"

#include <string.h>

#include "engine/status.h"

enum {
    MOST_COUNTED = 192, /* up to here, comparing all pairs beats a radix sort */
    NARROW_DIGIT = 8,
    WIDE_DIGIT = 11, /* saves a pass, once the list is much longer than the table of counts */
    WIDE_FROM = 4096,
};

/* Bisects the range of keys: at most 32 passes that only count, and usually a few. */
int32_t sl_ranking_trim(const sl_select_kernels *kernels, sl_ranking *list, int64_t k,
                        int64_t most) {
    if (list->count <= most) return INT32_MIN;
    sl_key_range range = kernels->range(list->keys, list->count, k);
    if (k == 1) range.low = range.high;
    int64_t beyond = 0; /* keys above range.high, always fewer than k */
    while (range.low < range.high) {
        int32_t middle = (int32_t)(((int64_t)range.low + range.high) >> 1);
        int64_t above = kernels->count_above(list->keys, list->count, middle);
        if (above >= k && above <= most) {
            kernels->keep(list, middle, 0);
            return middle + 1;
        }
        beyond = above < k ? above : beyond;
        range.high = above < k ? middle : range.high;
        range.low = above < k ? range.low : middle + 1;
    }
    kernels->keep(list, range.high, k - beyond);
    return range.high;
}

static void sort_by_counting(const sl_select_kernels *kernels, sl_ranking *list, int32_t *scratch) {
    const int64_t n = list->count;
    int32_t *ranks = scratch, *keys = ranks + n, *places = keys + n;
    kernels->ranks(ranks, list->keys, n);
    memcpy(keys, list->keys, (size_t)n * sizeof *keys);
    memcpy(places, list->places, (size_t)n * sizeof *places);
    for (int64_t i = 0; i < n; i++) {
        list->keys[ranks[i]] = keys[i];
        list->places[ranks[i]] = places[i];
    }
}

/* How far a key lies below the greatest, so that a narrow range has few digits. */
typedef struct {
    uint32_t distance;
    int32_t place;
} entry;

static void distribute(entry *to, const entry *from, int64_t n, int shift, int bits) {
    const uint32_t mask = (1u << bits) - 1;
    uint32_t next[1 << WIDE_DIGIT], start = 0;
    memset(next, 0, sizeof *next << bits);
    for (int64_t i = 0; i < n; i++) next[from[i].distance >> shift & mask]++;
    for (uint32_t digit = 0; digit <= mask; digit++) {
        uint32_t count = next[digit];
        next[digit] = start;
        start += count;
    }
    for (int64_t i = 0; i < n; i++) to[next[from[i].distance >> shift & mask]++] = from[i];
}

static void sort_by_digits(const sl_select_kernels *kernels, sl_ranking *list, entry *from) {
    const int64_t n = list->count;
    const uint32_t top = (uint32_t)kernels->range(list->keys, n, 1).high;
    const int bits = n < WIDE_FROM ? NARROW_DIGIT : WIDE_DIGIT;
    entry *to = from + n;
    uint32_t used = 0;
    for (int64_t i = 0; i < n; i++) {
        from[i] = (entry){top - (uint32_t)list->keys[i], list->places[i]};
        used |= from[i].distance;
    }
    for (int shift = used ? __builtin_ctz(used) : 32; shift < 32 && used >> shift; shift += bits) {
        distribute(to, from, n, shift, bits);
        entry *sorted = to;
        to = from;
        from = sorted;
    }
    for (int64_t i = 0; i < n; i++) {
        list->keys[i] = (int32_t)(top - from[i].distance);
        list->places[i] = from[i].place;
    }
}

void sl_ranking_sort(const sl_select_kernels *kernels, sl_ranking *list, void *scratch) {
    if (list->count > MOST_COUNTED)
        sort_by_digits(kernels, list, scratch);
    else if (list->count > 1)
        sort_by_counting(kernels, list, scratch);
}

size_t sl_ranking_sort_bytes(int64_t count) { return 2 * (size_t)count * sizeof(entry); }
