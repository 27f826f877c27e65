/* The strided copy and the indexed one, against loops that move one element at a time. */
#include "kernels/copy/copy.h"

#include <string.h>

#include "kernels/copy/take.h"
#include "tests/support.h"

static uint64_t seed = 20;

static int64_t below(int64_t limit) { return (int64_t)(sl_test_random(&seed) % (uint64_t)limit); }

static char *random_bytes(int64_t count) {
    char *bytes = test_malloc((size_t)count);
    uint64_t start = sl_test_random(&seed);
    for (int64_t i = 0; i < count; i++)
        bytes[i] = (char)((start + (uint64_t)i) * 2654435761u >> 19);
    return bytes;
}

typedef struct {
    int64_t strides[SL_COPY_MAX_RANK];
    int64_t first, room; /* in elements */
} layout;

/* A dense layout, some of whose axes are exchanged, spread, reversed or, if allowed, broadcast. */
static layout random_layout(const int64_t sizes[], int rank, bool may_broadcast) {
    int order[SL_COPY_MAX_RANK];
    for (int a = 0; a < rank; a++) {
        int other = below(3) == 0 ? (int)below(a + 1) : a;
        order[a] = a;
        order[a] = order[other];
        order[other] = a;
    }
    layout l = {.room = 1};
    for (int i = rank - 1; i >= 0; i--) {
        int a = order[i];
        if (sizes[a] == 0 || (may_broadcast && below(8) == 0)) continue;
        l.strides[a] = l.room + (below(8) == 0);
        int64_t reach = l.strides[a] * (sizes[a] - 1);
        l.room += reach;
        if (below(8) != 0) continue;
        l.first += reach;
        l.strides[a] = -l.strides[a];
    }
    return l;
}

static void copy_plainly(const sl_copy *copy, int axis, char *to, const char *from) {
    int64_t bytes = (int64_t)copy->element_bytes;
    if (axis == copy->rank) {
        memcpy(to, from, copy->element_bytes);
        return;
    }
    const sl_copy_axis *along = &copy->axes[axis];
    for (int64_t i = 0; i < along->size; i++)
        copy_plainly(copy, axis + 1, to + i * along->to * bytes, from + i * along->from * bytes);
}

static void check_copy(const int64_t sizes[], int rank, int64_t bytes) {
    layout to = random_layout(sizes, rank, false), from = random_layout(sizes, rank, true);
    char *source = random_bytes(from.room * bytes);
    size_t room = (size_t)(to.room * bytes);
    char *want = test_calloc(room, 1), *got = test_calloc(room, 1);
    sl_copy copy = {got + to.first * bytes, source + from.first * bytes, (size_t)bytes, rank};
    for (int a = 0; a < rank; a++)
        copy.axes[a] = (sl_copy_axis){sizes[a], to.strides[a], from.strides[a]};
    copy.cold = below(2);
    copy_plainly(&copy, 0, want + to.first * bytes, copy.from);
    sl_copy_run(&copy, 1 + (int)below(2));
    if (memcmp(got, want, room) != 0)
        fail_msg("wrong copy of %s", sl_dims_text(NULL, sizes, rank).text);
    test_free(source);
    test_free(want);
    test_free(got);
}

static const int64_t element_sizes[] = {1, 2, 3, 4, 4, 4, 8, 16};

static int64_t any_element_size(void) { return element_sizes[below(SL_COUNT_OF(element_sizes))]; }

static void copies_small_shapes_in_any_layout(void **state) {
    (void)state;
    for (int trial = 0; trial < 3000; trial++) {
        int64_t sizes[5];
        int rank = (int)below(6);
        for (int a = 0; a < rank; a++) sizes[a] = below(rank > 2 ? 6 : 70);
        check_copy(sizes, rank, any_element_size());
    }
}

static void copies_across_tiles_and_threads(void **state) {
    (void)state;
    const int64_t shapes[][3] = {{1, 1, 300007}, {2, 301, 259}, {37, 130, 32}, {3, 2, 20011},
                                 {9001, 5, 3},   {1, 150, 512}, {1, 512, 70}};
    for (size_t s = 0; s < SL_COUNT_OF(shapes); s++)
        for (int trial = 0; trial < 16; trial++) check_copy(shapes[s], 3, any_element_size());
    int64_t twos[SL_COPY_MAX_RANK];
    for (int a = 0; a < SL_COPY_MAX_RANK; a++) twos[a] = 2;
    check_copy(twos, SL_COPY_MAX_RANK, 4);
}

/* [planes, a, b] to [planes, b, a], into aligned memory and as part of a huge result. */
static void check_streamed(int64_t planes, int64_t a, int64_t b, int64_t bytes) {
    int64_t room = planes * a * b * bytes;
    char *source = random_bytes(room), *want = random_bytes(room), *block = random_bytes(room + 64);
    sl_copy copy = {block + (-(uintptr_t)block & 63),
                    source,
                    (size_t)bytes,
                    3,
                    {{planes, a * b, a * b}, {a, 1, b}, {b, a, 1}},
                    INT64_C(1) << 30};
    copy_plainly(&copy, 0, want, source);
    sl_copy_run(&copy, 2);
    assert_memory_equal(copy.to, want, (size_t)room);
    test_free(source);
    test_free(want);
    test_free(block);
}

static void streams_large_results(void **state) {
    (void)state;
    for (int64_t bytes = 1; bytes <= 8; bytes *= 2) {
        check_streamed(2, 192, 4200 / bytes + 1, bytes);
        check_streamed(2, 191, 70, bytes); /* its lines are not aligned */
    }
    for (int64_t bytes = 64; bytes <= 192; bytes += 32) {
        check_streamed(2, 301, 5, bytes);
        check_streamed(2, 5, 301, bytes);
        check_streamed(1, 41, 37, bytes);
    }
}

/* Picks from axis 1 of [outer, entries, inner], with `entries` itself as the padding. */
static void check_take(int64_t outer, int64_t entries, int64_t inner, int64_t picks, bool padded) {
    int64_t bytes = any_element_size();
    layout from = random_layout((const int64_t[]){outer, entries, inner}, 3, true);
    char *source = random_bytes(from.room * bytes), *blank = random_bytes(bytes);
    char *got = random_bytes(outer * picks * inner * bytes);
    int32_t *indices = test_malloc((size_t)picks * sizeof *indices);
    for (int64_t i = 0; i < picks; i++)
        indices[i] = (int32_t)(below(2 * entries + padded) - entries);
    const int64_t *strides = from.strides;
    sl_take take = {
        .to = got,
        .from = source + from.first * bytes,
        .element_bytes = (size_t)bytes,
        .rank = 3,
        .axes = {{outer, strides[0], 0}, {picks, 0, 1}, {inner, strides[2], 0}},
        .indices = indices,
        .depth = 1,
        .choices = {{entries, strides[1]}},
        .blank = padded ? blank : NULL,
        .padding = entries,
    };
    sl_take_run(&take, 2);
    for (int64_t i = 0; i < outer * picks * inner; i++) {
        int64_t index = indices[i / inner % picks];
        int64_t at = from.first + i / inner / picks * strides[0] +
                     (index + entries) % entries * strides[1] + i % inner * strides[2];
        assert_memory_equal(got + i * bytes, index == entries ? blank : source + at * bytes, bytes);
    }
    test_free(source);
    test_free(blank);
    test_free(got);
    test_free(indices);
}

static void takes_from_any_layout(void **state) {
    (void)state;
    for (int trial = 0; trial < 500; trial++)
        check_take(below(4), 1 + below(5), below(20), below(9), trial % 2);
    for (int trial = 0; trial < 8; trial++) check_take(3, 400, trial < 4 ? 1 : 9, 9001, trial % 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(copies_small_shapes_in_any_layout),
        cmocka_unit_test(copies_across_tiles_and_threads),
        cmocka_unit_test(streams_large_results),
        cmocka_unit_test(takes_from_any_layout),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
