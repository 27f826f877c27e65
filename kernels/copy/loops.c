#include "kernels/copy/loops.h"

#include <string.h>

static void copy_tile(const sl_tile *t) {
    for (int64_t r = 0; r < t->rows.size; r++)
        for (int64_t c = 0; c < t->columns.size; c++)
            memcpy(t->to + (r * t->rows.to + c * t->columns.to),
                   t->from + (r * t->rows.from + c * t->columns.from), t->bytes);
}

static void collect(char *to, const char *from, const int64_t offsets[], int64_t count,
                    size_t bytes) {
    for (int64_t i = 0; i < count; i++, to += bytes) memcpy(to, from + offsets[i], bytes);
}

static void drain(void) {} /* these loops never stream */

const sl_copy_loops sl_copy_loops_c = {copy_tile, copy_tile, collect, drain};
SL_DEFINE_VARIANTS(sl_copy_loops, sl_copy_loops);
