/* Stands in for libFuzzer in the ordinary builds: one test, which gives a target each file that a
 * pattern names. A finding ends the program, after the file's name. */
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "formats/data/feed.h"
#include "tests/fuzz/fuzz.h"
#include "tests/support.h"

static void replay_file(const char *path) {
    sl_feed feed;
    sl_status st;
    print_message("%s\n", path);
    assert_ok(sl_feed_open(&feed, path, &st));
    assert_ok(sl_feed_need(&feed, (size_t)feed.file_bytes, &st));
    /* Of the exact size, so that a sanitizer sees a read past its end. */
    uint8_t *input = malloc(sl_feed_size(&feed));
    assert_non_null(input);
    LLVMFuzzerTestOneInput(memcpy(input, sl_feed_data(&feed), sl_feed_size(&feed)),
                           sl_feed_size(&feed));
    free(input);
    sl_feed_close(&feed);
}

static void test_corpus(void **pattern) {
    glob_t files;
    assert_int_equal(glob(*pattern, 0, NULL, &files), 0);
    for (size_t i = 0; i < files.gl_pathc; i++) replay_file(files.gl_pathv[i]);
    globfree(&files);
}

int main(int argc, char **argv) {
    if (argc != 2) {
        fprintf(stderr, "usage: %s PATTERN\n", argv[0]);
        return 2;
    }
    LLVMFuzzerInitialize(&argc, &argv);
    const struct CMUnitTest tests[] = {cmocka_unit_test_prestate(test_corpus, argv[1])};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
