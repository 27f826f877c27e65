#include <math.h>

#include "kernels/select/loops.h"
#include "kernels/select/vector_keys.h"

enum { INFINITE = 0x7f800000 }; /* a float's magnitude above this is NaN */

/* Calls an inline function with `order` as a constant last argument. */
#define BY_ORDER(order, function, ...)                                                             \
    ((order) == SL_LARGEST_FLOATS    ? function(__VA_ARGS__, SL_LARGEST_FLOATS)                    \
     : (order) == SL_SMALLEST_FLOATS ? function(__VA_ARGS__, SL_SMALLEST_FLOATS)                   \
                                     : function(__VA_ARGS__, SL_LARGEST_KEYS))

/* Floats are compared as floats, which passes NaN over, while their magnitudes tell whether there
 * was any NaN, or nothing else. That takes half the instructions of making keys. */
typedef struct {
    vf number;
    vi bits;
} leader;

SL_INLINE leader challenge(leader so_far, vf v, sl_order order) {
    vi magnitude = (vi)vf_abs(v);
    if (order == SL_LARGEST_FLOATS)
        return (leader){vf_max(v, so_far.number), vi_max(magnitude, so_far.bits)};
    if (order == SL_SMALLEST_FLOATS)
        return (leader){vf_min(v, so_far.number), vi_min(magnitude, so_far.bits)};
    return (leader){so_far.number, vi_max((vi)v, so_far.bits)};
}

SL_INLINE void best_of(float *to, const float *x, int64_t n, sl_order order) {
    const bool smallest = order == SL_SMALLEST_FLOATS;
    leader best = {vf_set(smallest ? INFINITY : -INFINITY),
                   vi_set(smallest ? INT32_MAX : INT32_MIN)};
    int64_t i = 0;
    for (; i + 4L * SL_LANES <= n; i += 4L * SL_LANES) {
#pragma GCC unroll 4
        for (int64_t v = 0; v < 4; v++)
            best = challenge(best, vf_load(x + i + v * SL_LANES), order);
    }
    SL_EACH_VECTOR(j, lanes, n - i, best = challenge(best, vf_get(x + i + j, lanes, x[0]), order));
    if (order == SL_LARGEST_KEYS) {
        int32_t key = vi_largest(best.bits);
        memcpy(to, &key, sizeof key);
        return;
    }
    unsigned nans = vi_above(best.bits, vi_set(INFINITE));
    float number = smallest ? -vf_largest(-best.number) : vf_largest(best.number);
    *to = (smallest ? nans == sl_first_lanes(SL_LANES) : nans != 0) ? NAN : number;
}

SL_INLINE void bests_in(float *to, const float *x, int64_t n, int64_t block, sl_order order) {
    for (; n > 0; n -= block, x += n > 0 ? block : 0)
        best_of(to++, x, n < block ? n : block, order);
}

static void bests(void *to, const void *words, int64_t n, int64_t block, sl_order order) {
    BY_ORDER(order, bests_in, to, words, n, block);
}

SL_INLINE vi keys_of(vi bits, sl_order order) {
    if (order == SL_LARGEST_KEYS) return bits;
    vi magnitude = bits & INT32_MAX, sign = bits >> 31;
    vi keys =
        (vi)vf_select(magnitude > INFINITE, (vf)vi_set(INT32_MAX), (vf)((magnitude ^ sign) - sign));
    return order == SL_LARGEST_FLOATS ? keys : ~keys;
}

SL_INLINE void append(sl_ranking *list, vi keys, vi places, unsigned chosen) {
    vi_pack(list->keys + list->count, keys, chosen);
    vi_pack(list->places + list->count, places, chosen);
    list->count += __builtin_popcount(chosen);
}

SL_INLINE void collect_in(sl_ranking *out_list, const void *words, int64_t n, int32_t place,
                          int32_t least, sl_order order) {
    sl_ranking list = *out_list;
    SL_EACH_VECTOR(i, lanes, n, {
        vi keys = keys_of(vi_get(words, i, lanes), order);
        append(&list, keys, vi_lane_numbers() + (int32_t)(place + i),
               ~vi_above(vi_set(least), keys) & sl_first_lanes(lanes));
    });
    out_list->count = list.count;
}

static void collect(sl_ranking *list, const void *words, int64_t n, int32_t place, int32_t least,
                    sl_order order) {
    BY_ORDER(order, collect_in, list, words, n, place, least);
}

/* Lanes beyond the end repeat the first key. */
SL_INLINE vi keys_at(const int32_t *keys, int64_t at, int lanes) {
    float first;
    memcpy(&first, keys, sizeof first);
    return (vi)vf_get((const float *)keys + at, lanes, first);
}

/* Each lane's greatest key is another entry, so the least of those bounds a small k closely. */
static sl_key_range range(const int32_t *keys, int64_t n, int64_t k) {
    vi high = vi_set(INT32_MIN), low = vi_set(INT32_MAX);
    const int64_t whole = n - n % SL_LANES;
    for (int64_t i = 0; i < whole; i += SL_LANES) high = vi_max(high, vi_get(keys, i, SL_LANES));
    if (whole && k <= SL_LANES)
        low = high;
    else
        SL_EACH_VECTOR(i, lanes, k, low = vi_min(low, keys_at(keys, i, lanes)));
    high = vi_max(high, keys_at(keys, whole, (int)(n - whole)));
    return (sl_key_range){~vi_largest(~low), vi_largest(high)};
}

static int64_t count_above(const int32_t *keys, int64_t n, int32_t bound) {
    int64_t count = 0;
    SL_EACH_VECTOR(i, lanes, n, {
        unsigned above = vi_above(vi_get(keys, i, lanes), vi_set(bound));
        count += __builtin_popcount(above & sl_first_lanes(lanes));
    });
    return count;
}

static void keep(sl_ranking *list, int32_t bound, int64_t ties) {
    const int64_t n = list->count;
    sl_ranking kept = {list->keys, list->places, 0};
    SL_EACH_VECTOR(i, lanes, n, {
        vi keys = vi_get(kept.keys, i, lanes);
        unsigned above = vi_above(keys, vi_set(bound)) & sl_first_lanes(lanes);
        unsigned equal = ~(above | vi_above(vi_set(bound), keys)) & sl_first_lanes(lanes);
        equal = ties ? equal : 0;
        while (__builtin_popcount(equal) > ties) equal ^= 1u << (31 - __builtin_clz(equal));
        ties -= __builtin_popcount(equal);
        append(&kept, keys, vi_get(kept.places, i, lanes), above | equal);
    });
    list->count = kept.count;
}

/* An earlier key goes before one of these lanes unless the lane's is greater. */
SL_INLINE vi ranks_of(const int32_t *keys, int64_t n, int64_t at, int lanes) {
    vi own = vi_get(keys, at, lanes), passed = {0}, behind = {0};
    for (int64_t j = 0; j < at; j++) passed = vi_tally(passed, own, vi_set(keys[j]));
    for (int j = 0; j < lanes; j++) {
        vi other = vi_set(keys[at + j]);
        behind = vi_tally(behind, other, own);
        passed += (other == own) & (vi_lane_numbers() > j);
    }
    for (int64_t j = at + lanes; j < n; j++) behind = vi_tally(behind, vi_set(keys[j]), own);
    return behind + ((int32_t)at - passed);
}

static void ranks(int32_t *to, const int32_t *keys, int64_t n) {
    SL_EACH_VECTOR(i, lanes, n, vf_put((float *)to + i, (vf)ranks_of(keys, n, i, lanes), lanes));
}

const sl_select_kernels SL_SIMD(sl_select) = {bests, collect, range, count_above, keep, ranks};
