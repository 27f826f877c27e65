#include "tests/support.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "engine/alloc.h"
#include "formats/data/lines.h"

#define BYTES(literal) ((sl_string){literal, sizeof(literal) - 1})

static sl_code load(sl_string contents, sl_tensor *out_lines, sl_status *st) {
    int fd = memfd_create("lines", 0);
    assert_int_equal(write(fd, contents.data, contents.size), contents.size);
    char *path = sl_format("/proc/self/fd/%d", fd);
    sl_code code = sl_lines_load(path, out_lines, st);
    sl_free(path);
    close(fd);
    return code;
}

static void append_lines(char *joined, sl_tensor *lines) {
    for (int64_t i = 0; i < lines->shape[0]; i++) {
        sl_string line = ((const sl_string *)lines->data)[i];
        strncat(joined, line.data, line.size);
        strncat(joined, "|", 2);
    }
    sl_tensor_release(lines);
}

static const struct {
    const char *file, *lines;
} samples[] = {
    {"", ""},
    {"\xef\xbb\xbf", ""},
    {"\n", "|"},
    {"one\ntwo\n", "one|two|"},
    {"one\ntwo", "one|two|"},
    {"\xef\xbb\xbfone\r\n\r\n tw\xc3\xb6 \r\n", "one|| tw\xc3\xb6 |"},
    {"one\r\rtwo\r", "one||two|"},
    {"one\n\r\n\n\xef\xbb\xbf", "one|||\xef\xbb\xbf|"},
};

static void whole_files_give_their_lines(void **state) {
    (void)state;
    for (size_t i = 0; i < SL_COUNT_OF(samples); i++) {
        sl_status st;
        sl_tensor lines;
        char joined[64] = "";
        sl_code code = load((sl_string){samples[i].file, strlen(samples[i].file)}, &lines, &st);
        assert_ok(code);
        append_lines(joined, &lines);
        assert_string_equal(joined, samples[i].lines);
    }
}

/* Feeds `step` bytes at a time through a pipe, and takes each line twice as it appears. */
static void trickle(const char *file, size_t step, char *joined) {
    sl_status st;
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    char *path = sl_format("/proc/self/fd/%d", ends[0]);
    sl_feed feed;
    assert_ok(sl_feed_open(&feed, path, &st));
    sl_lines lines = {.feed = &feed};
    while (!feed.ended) {
        size_t size = strnlen(file, step);
        assert_false(sl_feed_readable(&feed));
        assert_int_equal(size ? write(ends[1], file, size) : close(ends[1]), size);
        file += size;
        assert_ok(sl_feed_more(&feed, &st));
        for (sl_string line; sl_lines_next(&lines, &line); sl_lines_drop(&lines)) {
            sl_lines_rewind(&lines);
            assert_true(sl_lines_next(&lines, &line));
            strncat(joined, line.data, line.size);
            strncat(joined, "|", 2);
        }
    }
    sl_feed_close(&feed);
    close(ends[0]);
    sl_free(path);
}

static void where_reads_end_does_not_matter(void **state) {
    (void)state;
    for (size_t i = 0; i < SL_COUNT_OF(samples); i++) {
        for (size_t step = 1; step <= 12; step++) {
            char joined[64] = "";
            trickle(samples[i].file, step, joined);
            assert_string_equal(joined, samples[i].lines);
        }
    }
}

static void expect_refusal(sl_string contents, const char *message) {
    sl_status st;
    sl_tensor lines;
    assert_int_not_equal(load(contents, &lines, &st), SL_OK);
    assert_contains(st.text, message);
}

static void other_encodings_are_refused_by_line(void **state) {
    (void)state;
    expect_refusal(BYTES("ok\r\n\r\ncaf\xe9\r\n"), "line 3: byte 4 (0xe9) is not valid UTF-8");
    expect_refusal(BYTES("cut \xe2\x82"), "line 1: byte 5 (0xe2)");
    expect_refusal(BYTES("\xed\xa0\x80"), "not valid UTF-8");
    expect_refusal(BYTES("\xff\xfeh\0i\0"), "line 1: the text is UTF-16");
    expect_refusal(BYTES("h\0i\0"), "byte 2 is zero, as in UTF-16");
}

static void lines_have_a_limit(void **state) {
    (void)state;
    sl_status st;
    sl_tensor lines;
    char *text = sl_alloc(SL_MAX_LINE_BYTES + 1);
    assert_non_null(text);
    memset(text, 'x', SL_MAX_LINE_BYTES + 1);
    assert_ok(load((sl_string){text, SL_MAX_LINE_BYTES}, &lines, &st));
    assert_int_equal(((const sl_string *)lines.data)->size, SL_MAX_LINE_BYTES);
    sl_tensor_release(&lines);
    expect_refusal((sl_string){text, SL_MAX_LINE_BYTES + 1}, "longer than the limit of 16 MiB");
    sl_free(text);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(whole_files_give_their_lines),
        cmocka_unit_test(where_reads_end_does_not_matter),
        cmocka_unit_test(other_encodings_are_refused_by_line),
        cmocka_unit_test(lines_have_a_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
