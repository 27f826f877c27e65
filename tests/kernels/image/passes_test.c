/* Every variant of the two passes against the plain one. The margins catch stray writes. */
#include "kernels/image/passes.h"

#include <string.h>

#include "tests/support.h"

enum { SIDE = 40, STEP = 3 * SIDE, WINDOWS = 9, MOST_TAPS = 12, ROOM = (SIDE + 2) * STEP };

static uint8_t source[SIDE * STEP + SL_PIXELS_SLACK], want[ROOM], got[ROOM];
static int32_t weights[WINDOWS][MOST_TAPS];
static sl_window windows[WINDOWS];

/* Some weights are negative, and sums overshoot a byte at both ends. */
static void scramble(uint64_t seed) {
    for (size_t i = 0; i < sizeof source; i++) source[i] = (uint8_t)sl_test_random(&seed);
    memset(weights, 0, sizeof weights);
    for (int w = 0; w < WINDOWS; w++) {
        const int32_t count = 1 + (int32_t)(sl_test_random(&seed) % MOST_TAPS);
        const int32_t first = (int32_t)(sl_test_random(&seed) % (uint64_t)(SIDE - count + 1));
        windows[w] = (sl_window){first, count, weights[w]};
        for (int i = 0; i < count; i++)
            weights[w][i] =
                ((int32_t)(sl_test_random(&seed) % (3 << SL_WEIGHT_BITS)) - (1 << SL_WEIGHT_BITS)) /
                count;
    }
}

static void run_pass(const sl_pass_kernels *kernels, int way, int64_t size, uint8_t *room) {
    memset(room, 7, ROOM);
    const sl_pass pass = {room + STEP, way == 0 ? 3 : STEP, source, STEP, windows, WINDOWS};
    if (way < 2)
        kernels->across(&pass, size / 3 + 1, way == 0 ? STEP : 3);
    else
        kernels->down(&pass, size + 1);
}

static void variants_give_the_same_bytes(void **state) {
    (void)state;
    for (int64_t size = 0; size < STEP; size++) {
        scramble((uint64_t)size + 1);
        for (int way = 0; way < 3; way++) {
            run_pass(&sl_passes_c, way, size, want);
            for (const sl_variant *v = sl_passes_variants; v->name; v++) {
                if (v->needs & ~sl_cpu_features()) continue;
                run_pass(v->kernels, way, size, got);
                if (memcmp(got, want, ROOM) != 0)
                    fail_msg("%s differs in way %d at size %d", v->name, way, (int)size);
            }
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(variants_give_the_same_bytes)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
