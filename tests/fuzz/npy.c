/* A .npy file, read whole and by rows. A header's length of 0 stands for its first line's, so that
 * the header can grow and shrink. */
#include "formats/data/npy.h"

#include "tests/fuzz/fuzz.h"

enum { LENGTH_AT = 8, HEADER_AT = 10, MOST_TAKES = 16 };

static const char path[] = "array.npy";

static void write_file(sl_string input) {
    if (input.size < HEADER_AT || input.data[LENGTH_AT] || input.data[LENGTH_AT + 1]) {
        SL_FUZZ_WRITE(path, input);
        return;
    }
    sl_string rest = {input.data + HEADER_AT, input.size - HEADER_AT}, after = rest;
    size_t size = sl_fuzz_until(&after, '\n').size + 1;
    const char length[] = {(char)size, (char)(size >> 8)};
    SL_FUZZ_WRITE(path, {input.data, LENGTH_AT}, {length, sizeof length}, rest);
}

static bool take(sl_npy_reader *reader, int64_t rows) {
    sl_tensor tensor;
    sl_status st = {0};
    if (!sl_fuzz_ok(sl_npy_take(reader, rows, &tensor, &st), &st)) return false;
    SL_REQUIRE(tensor.rank == 0 || tensor.shape[0] == rows);
    sl_fuzz_check_tensor(&tensor);
    sl_tensor_release(&tensor);
    return true;
}

static bool read_by_rows(void) {
    sl_feed feed;
    sl_npy_reader reader = {0};
    sl_status st = {0};
    SL_REQUIRE(sl_feed_open(&feed, path, &st) == SL_OK);
    bool good = sl_fuzz_ok(sl_npy_open(&reader, &feed, &st), &st);
    for (int i = 0; good && i < MOST_TAKES && reader.taken < reader.rows; i++)
        good = take(&reader, SL_MIN(i + 1, reader.rows - reader.taken));
    sl_feed_close(&feed);
    return good;
}

void sl_fuzz_prepare(void) {}

void sl_fuzz_one(sl_string input) {
    write_file(input);
    bool by_rows = read_by_rows();
    sl_tensor whole;
    sl_status st = {0};
    if (!sl_fuzz_ok(sl_npy_load(path, &whole, &st), &st)) return;
    SL_REQUIRE(by_rows);
    sl_fuzz_check_tensor(&whole);
    sl_tensor_release(&whole);
}
