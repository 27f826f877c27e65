/* Every variant of the inner loops against the plain one. The margins catch stray writes. */
#include "kernels/copy/loops.h"

#include <string.h>

#include "tests/support.h"

enum { ROOM = 24 << 10, MARGIN = 68, ALIGNED_MARGIN = 128 };

static _Alignas(64) char source[ROOM], want[ROOM], got[ROOM];

static int scramble(void **state) {
    (void)state;
    uint64_t seed = 1;
    for (size_t i = 0; i < ROOM; i++) source[i] = (char)sl_test_random(&seed);
    return 0;
}

static void compare_tiles(sl_tile tile, bool transposed) {
    int margin = tile.streams ? ALIGNED_MARGIN : MARGIN;
    memset(want, 7, ROOM);
    tile.to = want + margin;
    sl_copy_loops_c.tile(&tile);
    for (const sl_variant *v = sl_copy_loops_variants; v->name; v++) {
        if (v->needs & ~sl_cpu_features()) continue;
        const sl_copy_loops *loops = v->kernels;
        memset(got, 7, ROOM);
        tile.to = got + margin;
        (transposed ? loops->transpose : loops->tile)(&tile);
        loops->drain();
        if (memcmp(got, want, ROOM) != 0)
            fail_msg("%s differs on %d by %d items of %zu bytes", v->name, (int)tile.rows.size,
                     (int)tile.columns.size, tile.bytes);
    }
}

static void moves_items_of_every_size(void **state) {
    (void)state;
    for (int64_t bytes = 1; bytes <= 600; bytes++) {
        sl_copy_axis rows = {2, 4 * bytes + 3, 1}, columns = {3, bytes + 1, -bytes};
        compare_tiles((sl_tile){NULL, source + ROOM / 2, (size_t)bytes, rows, columns}, false);
    }
}

static void fills_rows_of_every_length(void **state) {
    (void)state;
    for (int64_t bytes = 1; bytes <= 16; bytes++) {
        for (int64_t count = 1; count <= 131; count++) {
            sl_copy_axis rows = {2, count * bytes + 1, bytes}, columns = {count, bytes, 0};
            compare_tiles((sl_tile){NULL, source + 1, (size_t)bytes, rows, columns}, false);
        }
    }
}

static void transposes_whole_and_partial_squares(void **state) {
    (void)state;
    for (int64_t bytes = 1; bytes <= 8; bytes *= 2) {
        int64_t most = 2 * (SL_LINE_BYTES / bytes) + 3, step = bytes == 1 ? 3 : 1;
        for (int64_t rows = 1; rows <= most; rows += step) {
            for (int64_t columns = 1; columns <= most; columns += step) {
                sl_copy_axis down = {rows, bytes * (columns + 2), bytes};
                sl_copy_axis across = {columns, bytes, bytes * rows};
                compare_tiles((sl_tile){NULL, source + bytes, (size_t)bytes, down, across}, true);
            }
        }
    }
}

static void streams_whole_lines(void **state) {
    (void)state;
    const int64_t line = SL_LINE_BYTES, far = INT64_C(1) << 40;
    for (int64_t bytes = 1; bytes <= 8; bytes *= 2) {
        int64_t side = line / bytes + 5;
        sl_copy_axis rows = {side, 3 * line, bytes}, columns = {side, bytes, bytes * side};
        compare_tiles((sl_tile){NULL, source + bytes, (size_t)bytes, rows, columns, true, far},
                      true);
    }
    for (int64_t bytes = line; bytes <= 4 * line; bytes += line) {
        sl_copy_axis rows = {5, bytes, 3 * bytes + 1}, columns = {3, 6 * bytes, bytes};
        compare_tiles((sl_tile){NULL, source + 1, (size_t)bytes, rows, columns, true, far}, false);
    }
}

static void collects_items_of_every_size(void **state) {
    (void)state;
    const int64_t offsets[] = {900, -5, 0, 900, 31};
    for (const sl_variant *v = sl_copy_loops_variants; v->name; v++) {
        if (v->needs & ~sl_cpu_features()) {
            print_message("this CPU cannot run the %s loops\n", v->name);
            continue;
        }
        const sl_copy_loops *loops = v->kernels;
        for (size_t bytes = 1; bytes <= 600; bytes++) {
            memset(want, 7, ROOM);
            memset(got, 7, ROOM);
            for (size_t i = 0; i < SL_COUNT_OF(offsets); i++)
                memcpy(want + MARGIN + i * bytes, source + MARGIN + offsets[i], bytes);
            loops->collect(got + MARGIN, source + MARGIN, offsets, SL_COUNT_OF(offsets), bytes);
            assert_memory_equal(got, want, ROOM);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(moves_items_of_every_size),
        cmocka_unit_test(fills_rows_of_every_length),
        cmocka_unit_test(transposes_whole_and_partial_squares),
        cmocka_unit_test(streams_whole_lines),
        cmocka_unit_test(collects_items_of_every_size),
    };
    return cmocka_run_group_tests(tests, scramble, NULL);
}
