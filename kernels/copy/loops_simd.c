#include "kernels/copy/loops.h"
#include "kernels/copy/streams.h"

enum {
    VECTOR = sizeof(vf),
    SHORTEST_LOOP = 4,    /* with fewer columns, the inner loop goes down the rows */
    LONGEST_INLINE = 512, /* beyond it, memcpy repays its call */
};

/* Copies an item of at least `step` bytes, in steps of that constant size; the last one may overlap
 * the one before it. A step of 0 leaves the work to memcpy. */
SL_INLINE void move(char *to, const char *from, size_t bytes, size_t step) {
    if (step == 0) {
        memcpy(to, from, bytes);
        return;
    }
    size_t last = bytes - step;
    for (size_t at = 0; at < last; at += step) {
        memcpy(to + at, from + at, step);
        __asm__(""); /* or the compiler turns the loop back into a call */
    }
    memcpy(to + last, from + last, step);
}

/* Calls loop(..., bytes, step) with a constant step, and constant bytes for the element sizes. */
#define BY_SIZE(bytes, loop, ...)                                                                  \
    switch (bytes) {                                                                               \
    case 1: loop(__VA_ARGS__, 1, 1); break;                                                        \
    case 2: loop(__VA_ARGS__, 2, 2); break;                                                        \
    case 4: loop(__VA_ARGS__, 4, 4); break;                                                        \
    case 8: loop(__VA_ARGS__, 8, 8); break;                                                        \
    case 16: loop(__VA_ARGS__, 16, 16); break;                                                     \
    default:                                                                                       \
        if ((bytes) > LONGEST_INLINE)                                                              \
            loop(__VA_ARGS__, bytes, 0);                                                           \
        else if ((bytes) >= VECTOR)                                                                \
            loop(__VA_ARGS__, bytes, VECTOR);                                                      \
        else if ((bytes) > 16)                                                                     \
            loop(__VA_ARGS__, bytes, 16);                                                          \
        else if ((bytes) > 4)                                                                      \
            loop(__VA_ARGS__, bytes, 4);                                                           \
        else                                                                                       \
            loop(__VA_ARGS__, bytes, 2);                                                           \
    }

SL_INLINE void move_items(sl_tile t, size_t bytes, size_t step) {
    for (int64_t r = 0; r < t.rows.size; r++) {
        char *to = t.to + r * t.rows.to;
        const char *from = t.from + r * t.rows.from;
#pragma GCC unroll 4
        for (int64_t c = 0; c < t.columns.size; c++)
            move(to + c * t.columns.to, from + c * t.columns.from, bytes, step);
    }
}

/* A vector full of one item of 1, 2, 4 or 8 bytes. */
SL_INLINE vi repeated(const char *item, size_t bytes) {
    typedef uint64_t words __attribute__((vector_size(VECTOR)));
    uint64_t word = 0;
    memcpy(&word, item, bytes);
    for (size_t filled = bytes; filled < sizeof word; filled *= 2) word |= word << (8 * filled);
    return (vi)(word + (words){0});
}

/* Each row is one item over and over, and at least a vector long. */
SL_INLINE void fill_rows(sl_tile t, size_t bytes) {
    size_t last = (size_t)t.columns.size * bytes - VECTOR;
    for (int64_t r = 0; r < t.rows.size; r++) {
        char *to = t.to + r * t.rows.to;
        vi pattern = repeated(t.from + r * t.rows.from, bytes);
        for (size_t at = 0; at < last; at += VECTOR) memcpy(to + at, &pattern, VECTOR);
        memcpy(to + last, &pattern, VECTOR);
    }
}

static void stream_items(sl_tile t) {
    for (int64_t r = 0; r < t.rows.size; r++) {
        for (int64_t c = 0; c < t.columns.size; c++) {
            char *to = t.to + (r * t.rows.to + c * t.columns.to);
            const char *from = t.from + (r * t.rows.from + c * t.columns.from);
            for (size_t line = 0; line < t.bytes; line += SL_LINE_BYTES) {
                sl_fetch(from + line, t.ahead);
                for (size_t at = line; at < line + SL_LINE_BYTES; at += VECTOR)
                    sl_stream(to + at, vf_load((const float *)(from + at)));
            }
        }
    }
}

static void copy_tile(const sl_tile *t) {
    if (t->streams && t->bytes % SL_LINE_BYTES == 0) {
        stream_items(*t);
        return;
    }
    if (t->columns.from == 0 && t->columns.to == (int64_t)t->bytes &&
        t->columns.size * t->columns.to >= VECTOR) {
        switch (t->bytes) {
        case 1: fill_rows(*t, 1); return;
        case 2: fill_rows(*t, 2); return;
        case 4: fill_rows(*t, 4); return;
        case 8: fill_rows(*t, 8); return;
        default: break;
        }
    }
    sl_tile turned = {t->to, t->from, t->bytes, t->columns, t->rows};
    if (t->columns.size < SHORTEST_LOOP && t->rows.size > t->columns.size) t = &turned;
    BY_SIZE(t->bytes, move_items, *t)
}

SL_INLINE void collect_items(char *to, const char *from, const int64_t offsets[], int64_t count,
                             size_t bytes, size_t step) {
    for (int64_t i = 0; i < count; i++, to += bytes) move(to, from + offsets[i], bytes, step);
}

static void collect(char *to, const char *from, const int64_t offsets[], int64_t count,
                    size_t bytes) {
    BY_SIZE(bytes, collect_items, to, from, offsets, count)
}

static void drain(void) { _mm_sfence(); }

const sl_copy_loops SL_SIMD(sl_copy_loops) = {copy_tile, SL_SIMD(sl_transpose_tile), collect,
                                              drain};
