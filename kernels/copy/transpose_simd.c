/* Transposing in squares whose sides are one vector long. Elements narrower than a lane first
 * change places within the lanes of neighbouring lines, after which whole lanes are transposed. */
#include "kernels/copy/streams.h"

enum { VECTOR = sizeof(vf), LANE = sizeof(float) };

typedef uint32_t lanes __attribute__((vector_size(VECTOR)));

/* The lanes that interleave two vectors from lane i of each: one by one, or two by two. */
#define SINGLES_2(i) (i), (i) + SL_LANES, (i) + 1, (i) + 1 + SL_LANES
#define DOUBLES_2(i) (i), (i) + 1, (i) + SL_LANES, (i) + 1 + SL_LANES
#define FOUR(two, i) two(i), two((i) + 2)
#if SL_LANES == 8
#define HALF(two, i) FOUR(two, i)
#else
#define HALF(two, i) FOUR(two, i), FOUR(two, (i) + 4)
#endif
#ifdef __clang__
#define ZIP(a, b, two, i) __builtin_shufflevector(a, b, HALF(two, i))
#else
#define ZIP(a, b, two, i) __builtin_shuffle(a, b, (vi){HALF(two, i)})
#endif
/* Keeps a running pointer: the compiler would hold an offset for each line, in spilt registers. */
#define OPAQUE(pointer) __asm__("" : "+r"(pointer))
#define UNROLLED _Pragma("GCC unroll 16")

/* A perfect shuffle rotates the bits of each element's (vector, place) number by one, so log2(side)
 * of them exchange the two. The side is SL_LANES, or half that for elements of two lanes. */
SL_INLINE void transpose_square(vf v[], int side) {
    UNROLLED for (int round = 0; round < __builtin_ctz(side); round++) {
        vf zipped[SL_LANES];
        UNROLLED for (size_t i = 0; i < (size_t)side / 2; i++) {
            vf a = v[i], b = v[i + side / 2];
            bool singles = side == SL_LANES;
            zipped[2 * i] = singles ? ZIP(a, b, SINGLES_2, 0) : ZIP(a, b, DOUBLES_2, 0);
            zipped[2 * i + 1] =
                singles ? ZIP(a, b, SINGLES_2, SL_LANES / 2) : ZIP(a, b, DOUBLES_2, SL_LANES / 2);
        }
        UNROLLED for (int i = 0; i < side; i++) v[i] = zipped[i];
    }
}

/* Exchanges the fields of b under the mask with those of a that lie `bits` higher. */
SL_INLINE void exchange(vf *a, vf *b, int bits, uint32_t mask) {
    lanes differ = (((lanes)*a >> bits) ^ (lanes)*b) & mask;
    *a = (vf)((lanes)*a ^ (differ << bits));
    *b = (vf)((lanes)*b ^ differ);
}

/* Transposes the square that each lane of `count` lines makes: 1, 2 or 4 of them. */
SL_INLINE void transpose_in_lanes(vf v[], int count) {
    if (count == 4) {
        exchange(&v[0], &v[1], 8, 0x00ff00ff);
        exchange(&v[2], &v[3], 8, 0x00ff00ff);
    }
    UNROLLED for (int i = 0; i < count / 2; i++) exchange(&v[i], &v[i + count / 2], 16, 0xffff);
}

/* At most one square, of whole lanes both ways. */
SL_INLINE void transpose_block(sl_tile t, int rows, int columns, int bytes, bool streams) {
    const int in_lane = bytes < LANE ? LANE / bytes : 1, side = VECTOR / bytes / in_lane;
    vf squares[LANE][SL_LANES];
    const char *from = t.from;
    UNROLLED for (int i = 0; i < side; i++) {
        vf v[LANE];
        UNROLLED for (int k = 0; k < in_lane; k++) {
            v[k] = vf_get((const float *)from, rows * bytes / LANE, 0);
            if (t.ahead) sl_fetch(from, t.ahead);
            if (i * in_lane + k + 1 < columns) from += t.columns.from;
            OPAQUE(from);
        }
        transpose_in_lanes(v, in_lane);
        UNROLLED for (int k = 0; k < in_lane; k++) squares[k][i] = v[k];
    }
    for (int k = 0; k < in_lane; k++) {
        vf v[SL_LANES];
        UNROLLED for (int i = 0; i < side; i++) v[i] = squares[k][i];
        transpose_square(v, side);
        char *line = t.to + k * t.rows.to;
        UNROLLED for (int i = 0; i < side; i++) {
            if (i * in_lane >= rows) break;
            if (i > 0) line += in_lane * t.rows.to;
            OPAQUE(line);
            if (streams)
                sl_stream(line, v[i]);
            else
                vf_put((float *)line, v[i], columns * bytes / LANE);
        }
    }
}

SL_INLINE sl_tile from_corner(sl_tile t, int64_t row, int64_t column, int bytes) {
    t.to += row * t.rows.to + column * bytes;
    t.from += column * t.columns.from + row * bytes;
    return t;
}

SL_INLINE void move_singly(sl_tile t, int64_t rows, int64_t columns, int bytes) {
    for (int64_t r = 0; r < rows; r++)
        for (int64_t c = 0; c < columns; c++)
            memcpy(t.to + (r * t.rows.to + c * bytes), t.from + (c * t.columns.from + r * bytes),
                   (size_t)bytes);
}

SL_INLINE void transpose(sl_tile t, int bytes) {
    const int side = VECTOR / bytes, in_lane = bytes < LANE ? LANE / bytes : 1;
    int64_t height = t.rows.size / in_lane * in_lane, width = t.columns.size / in_lane * in_lane;
    for (int64_t r = 0; r < height; r += side) {
        for (int64_t c = 0; c < width; c += side) {
            sl_tile block = from_corner(t, r, c, bytes);
            int rows = (int)(height - r < side ? height - r : side);
            int columns = (int)(width - c < side ? width - c : side);
            if (rows < side || columns < side)
                transpose_block(block, rows, columns, bytes, false);
            else if (t.streams)
                transpose_block(block, side, side, bytes, true);
            else
                transpose_block(block, side, side, bytes, false);
        }
    }
    if (width < t.columns.size)
        move_singly(from_corner(t, 0, width, bytes), height, t.columns.size - width, bytes);
    if (height < t.rows.size)
        move_singly(from_corner(t, height, 0, bytes), t.rows.size - height, t.columns.size, bytes);
}

void SL_SIMD(sl_transpose_tile)(const sl_tile *tile) {
    switch (tile->bytes) {
    case 1: transpose(*tile, 1); break;
    case 2: transpose(*tile, 2); break;
    case 4: transpose(*tile, 4); break;
    default: transpose(*tile, 8); break;
    }
}
