/* Agreement with NumPy's own files is tested end to end, in tests/io/files. */
#include "tests/support.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "engine/alloc.h"
#include "formats/data/npy.h"

static sl_code load_and_close(int fd, sl_tensor *out_tensor, sl_status *st) {
    char *path = sl_format("/proc/self/fd/%d", fd);
    sl_code code = sl_npy_load(path, out_tensor, st);
    sl_free(path);
    close(fd);
    return code;
}

static int file_of(const char *header, const void *data, size_t bytes) {
    int fd = memfd_create("array", 0);
    size_t size = strlen(header);
    assert_int_equal(write(fd, "\x93NUMPY\1\0", 8), 8);
    assert_int_equal(write(fd, (uint8_t[]){(uint8_t)size, 0}, 2), 2);
    assert_int_equal(write(fd, header, size), size);
    assert_int_equal(write(fd, data, bytes), bytes);
    return fd;
}

static void expect_array(int fd, sl_tensor want) {
    sl_status st;
    sl_tensor got;
    assert_ok(load_and_close(fd, &got, &st));
    sl_test_close(&got, &want, 0);
    sl_tensor_release(&got);
    sl_tensor_release(&want);
}

static const char fortran[] = "{\"shape\": (2L, 3L), 'fortran_order': True, 'descr': '>u2'}\n";

static void other_writers_spellings_are_read(void **state) {
    (void)state;
    expect_array(file_of(fortran, (uint8_t[]){0, 1, 0, 4, 0, 2, 0, 5, 0, 3, 255, 254}, 12),
                 sl_test_tensor(SL_I32, (int32_t[]){1, 2, 3, 4, 5, 65534}, SL_DIMS(2, 3)));
    expect_array(file_of("{'descr':'|b1','fortran_order':False,'shape':(2,)}", "\0\7", 2),
                 sl_test_tensor(SL_BOOL, (uint8_t[]){0, 1}, SL_DIMS(2)));
}

static void every_truncation_is_refused(void **state) {
    (void)state;
    for (off_t size = 0; size < (off_t)(10 + strlen(fortran) + 12); size++) {
        int fd = file_of(fortran, (uint8_t[12]){0}, 12);
        assert_int_equal(ftruncate(fd, size), 0);
        sl_status st;
        sl_tensor got;
        assert_int_equal(load_and_close(fd, &got, &st), SL_INVALID_INPUT);
        assert_contains(st.text, size ? "truncated" : "empty");
    }
}

static void bad_headers_name_their_cause(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"{'descr': '<f4', 'shape': (1000000000000,)}", "needs 4000000000000 bytes"},
        {"{'descr': '<f4', 'shape': (4294967296, 4294967296)}", "too large"},
        {"{'descr': '<f4', 'shape': (0, 4294967296, 4294967296)}", "too large"},
        {"{'descr': '<U900000000000000000', 'shape': (1,)}", "too large"},
        {"{'descr': '<f4', 'shape': (99999999999999999999,)}", "damaged"},
        {"{'descr': '<f4', 'shape': (-1,)}", "damaged"},
        {"{'descr': '<f4', 'shape': (1000000000000, 0)}", "empty rows"},
        {"{'descr': '<f4'}", "damaged"},
        {"{'descr': '<f4", "damaged"},
        {"{'descr': '<f4', 'shape': (1,1,1,1,1,1,1,1,1)}", "more than 8 axes"},
        {"{'descr': '<U0', 'shape': (1000000000000,)}", "type '<U0' is not supported"},
        {"{'descr': '<U1', 'shape': (1,)}", "row 0: a string is not valid Unicode"},
        {"{'descr': '<i2', 'shape': ()}", "more data follows the array"},
    };
    for (size_t i = 0; i < SL_COUNT_OF(cases); i++) {
        sl_status st;
        sl_tensor got;
        assert_int_not_equal(load_and_close(file_of(cases[i][0], "\0\xd8\0\0", 4), &got, &st),
                             SL_OK);
        assert_contains(st.text, cases[i][1]);
    }
}

static int joined(int axis, sl_tensor pieces[], size_t count) {
    sl_status st;
    sl_npy_writer writer = {.fd = memfd_create("array", 0), .name = "array", .axis = axis};
    for (size_t i = 0; i < count; i++) {
        assert_ok(sl_npy_append(&writer, &pieces[i], &st));
        sl_tensor_release(&pieces[i]);
    }
    assert_ok(sl_npy_finish(&writer, &st));
    return writer.fd;
}

static void pieces_are_joined_on_any_axis_and_filled_up(void **state) {
    (void)state;
    static const int16_t want[2][18] = {
        {1, 2, 0, 3, 4, 0, 5, 6, 7, 8, 0, 0, 9, 0, 0},
        {1, 2, 5, 6, 7, 8, 0, 0, 0, 0, 0, 9},
    };
    sl_tensor rows[] = {
        sl_test_tensor(SL_I16, (int16_t[]){1, 2}, SL_DIMS(1, 2)),
        sl_test_tensor(SL_I16, (int16_t[]){3, 4}, SL_DIMS(1, 2)),
        sl_test_tensor(SL_I16, (int16_t[]){5, 6, 7}, SL_DIMS(1, 3)),
        sl_test_tensor(SL_I16, (int16_t[]){8, 9}, SL_DIMS(2, 1)),
    };
    expect_array(joined(0, rows, 4), sl_test_tensor(SL_I16, want[0], SL_DIMS(5, 3)));
    sl_tensor columns[] = {
        sl_test_tensor(SL_I16, (int16_t[]){1, 2}, SL_DIMS(1, 2)),
        sl_test_tensor(SL_I16, (int16_t[]){5, 6, 7}, SL_DIMS(1, 3)),
        sl_test_tensor(SL_I16, (int16_t[]){8, 9}, SL_DIMS(2, 1)),
    };
    expect_array(joined(1, columns, 3), sl_test_tensor(SL_I16, want[1], SL_DIMS(2, 6)));
}

static void bfloat16_is_written_as_float32(void **state) {
    (void)state;
    sl_tensor piece = sl_test_tensor(SL_BF16, (uint16_t[]){0x3fc0, 0xc000}, SL_DIMS(2));
    expect_array(joined(0, &piece, 1), sl_test_tensor(SL_F32, (float[]){1.5f, -2}, SL_DIMS(2)));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(other_writers_spellings_are_read),
        cmocka_unit_test(every_truncation_is_refused),
        cmocka_unit_test(bad_headers_name_their_cause),
        cmocka_unit_test(pieces_are_joined_on_any_axis_and_filled_up),
        cmocka_unit_test(bfloat16_is_written_as_float32),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
