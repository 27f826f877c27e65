#include "kernels/copy/loops.h"
#include "kernels/vector.h"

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

static void copy_tile(const sl_tile *t) {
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

/* The lanes that interleave two vectors, from lane i of each. */
#define PAIRS_2(i) (i), (i) + SL_LANES, (i) + 1, (i) + 1 + SL_LANES
#define PAIRS_4(i) PAIRS_2(i), PAIRS_2((i) + 2)
#if SL_LANES == 8
#define PAIRS(i) PAIRS_4(i)
#else
#define PAIRS(i) PAIRS_4(i), PAIRS_4((i) + 4)
#endif
#ifdef __clang__
#define ZIP(a, b, i) __builtin_shufflevector(a, b, PAIRS(i))
#else
#define ZIP(a, b, i) __builtin_shuffle(a, b, (vi){PAIRS(i)})
#endif
#define UNROLLED _Pragma("GCC unroll 16")

/* A perfect shuffle rotates the bits of each element's (vector, lane) number by one, so log2(lanes)
 * of them exchange the two. */
SL_INLINE void transpose_square(vf v[SL_LANES]) {
    UNROLLED for (int round = 0; round < __builtin_ctz(SL_LANES); round++) {
        vf zipped[SL_LANES];
        UNROLLED for (size_t i = 0; i < SL_LANES / 2; i++) {
            zipped[2 * i] = ZIP(v[i], v[i + SL_LANES / 2], 0);
            zipped[2 * i + 1] = ZIP(v[i], v[i + SL_LANES / 2], SL_LANES / 2);
        }
        UNROLLED for (int i = 0; i < SL_LANES; i++) v[i] = zipped[i];
    }
}

SL_INLINE void transpose_block(const sl_tile *t, int64_t row, int64_t column, int rows,
                               int columns) {
    int64_t to_stride = t->rows.to, from_stride = t->columns.from;
    char *to = t->to + (row * to_stride + column * 4);
    const char *from = t->from + (column * from_stride + row * 4);
    vf v[SL_LANES];
    UNROLLED for (int c = 0; c < SL_LANES; c++) {
        const float *line = (const float *)(from + (c < columns ? c : 0) * from_stride);
        v[c] = rows == SL_LANES ? vf_load(line) : vf_load_part(line, rows, 0);
    }
    transpose_square(v);
    UNROLLED for (int r = 0; r < SL_LANES; r++) {
        if (r >= rows) break;
        float *line = (float *)(to + r * to_stride);
        if (columns == SL_LANES)
            vf_store(line, v[r]);
        else
            vf_store_part(line, v[r], columns);
    }
}

static void transpose(const sl_tile *t) {
    for (int64_t r = 0; r < t->rows.size; r += SL_LANES) {
        for (int64_t c = 0; c < t->columns.size; c += SL_LANES) {
            int rows = (int)(t->rows.size - r < SL_LANES ? t->rows.size - r : SL_LANES);
            int columns = (int)(t->columns.size - c < SL_LANES ? t->columns.size - c : SL_LANES);
            if (rows == SL_LANES && columns == SL_LANES)
                transpose_block(t, r, c, SL_LANES, SL_LANES);
            else
                transpose_block(t, r, c, rows, columns);
        }
    }
}

const sl_copy_loops SL_SIMD(sl_copy_loops) = {copy_tile, transpose, collect};
