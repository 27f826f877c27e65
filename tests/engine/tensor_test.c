#include <string.h>

#include "engine/rows.h"
#include "tests/support.h"

static void cutting_and_joining_restores_any_axis(void **state) {
    (void)state;
    sl_status st;
    sl_tensor whole = sl_test_tensor(SL_I16, NULL, SL_DIMS(4, 5, 3));
    for (int axis = 0; axis < 3; axis++) {
        sl_tensor a, b, joined;
        assert_ok(sl_rows_cut(&whole, axis, 0, 1, &a, &st));
        assert_ok(sl_rows_cut(&whole, axis, 1, whole.shape[axis] - 1, &b, &st));
        assert_int_equal(b.buffer == whole.buffer, axis == 0);
        assert_int_equal(sl_tensor_integer(&b, 0), sl_tensor_integer(&whole, whole.strides[axis]));
        assert_ok(sl_rows_join((const sl_tensor *[]){&a, &b}, 2, axis, &joined, &st));
        sl_test_close(&joined, &whole, 0);
        sl_tensor_release(&a);
        sl_tensor_release(&b);
        sl_tensor_release(&joined);
    }
    sl_tensor_release(&whole);
}

static void a_ragged_piece_pads_to_its_own_length(void **state) {
    (void)state;
    sl_status st;
    int64_t *offsets;
    sl_tensor whole = sl_tensor_shaped(SL_I32, 2, (sl_dim[]){3, 3}), piece, joined;
    whole.fill = -1;
    assert_ok(sl_tensor_allocate_ragged(&whole, 6, &offsets, &st));
    memcpy(offsets, (int64_t[]){0, 3, 4, 6}, 4 * sizeof *offsets);
    memcpy(whole.data, (int32_t[]){1, 2, 3, 4, 5, 6}, 6 * sizeof(int32_t));
    assert_ok(sl_rows_cut(&whole, 0, 1, 2, &piece, &st));
    assert_ok(sl_rows_join((const sl_tensor *[]){&piece, &piece}, 2, 0, &joined, &st));
    int32_t padded[8], want[] = {4, -1, 5, 6, 4, -1, 5, 6};
    assert_string_equal(sl_shape_text(NULL, &joined).text, "[4, 2]");
    sl_tensor_pad(padded, &joined);
    assert_memory_equal(padded, want, sizeof want);
    sl_tensor_release(&whole);
    sl_tensor_release(&piece);
    sl_tensor_release(&joined);
}

static void a_clone_owns_its_strings(void **state) {
    (void)state;
    sl_status st;
    char letters[] = "abcde";
    sl_string texts[] = {{letters, 2}, {NULL, 0}, {letters + 2, 3}};
    sl_tensor backwards = {SL_STRING, SL_STRIDED, 1, {3}, {-1}, &texts[2]}, copy;
    assert_ok(sl_tensor_clone(&backwards, &copy, &st));
    memset(letters, '-', 5);
    const sl_string *kept = copy.data;
    assert_true(sl_string_is(kept[0], "cde") && sl_string_is(kept[1], "") &&
                sl_string_is(kept[2], "ab"));
    sl_tensor_release(&copy);
}

static void an_overflowing_size_is_refused(void **state) {
    (void)state;
    sl_status st;
    sl_tensor huge = sl_tensor_shaped(SL_F32, 2, (sl_dim[]){INT64_C(1) << 32, INT64_C(1) << 32});
    assert_int_equal(sl_tensor_allocate(&huge, &st), SL_TOO_LARGE);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cutting_and_joining_restores_any_axis),
        cmocka_unit_test(a_ragged_piece_pads_to_its_own_length),
        cmocka_unit_test(a_clone_owns_its_strings),
        cmocka_unit_test(an_overflowing_size_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
