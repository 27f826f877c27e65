#include "tests/support.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "formats/data/listing.h"

enum { FILES = 300 };

static bool is_even(const char *name) { return strtol(name, NULL, 10) % 2 == 0; }

/* Every tenth number is a folder that holds the file 0. */
static void make_entry(int root, int number) {
    char name[16];
    snprintf(name, sizeof name, "%03d", number);
    if (number % 10 == 5) {
        assert_int_equal(mkdirat(root, name, 0700), 0);
        snprintf(name, sizeof name, "%03d/0", number);
    }
    assert_int_equal(mknodat(root, name, S_IFREG | 0600, 0), 0);
}

static void expect_order(const char *folder, size_t batch_names) {
    sl_status st;
    sl_listing listing;
    int64_t wanted, others;
    assert_ok(sl_listing_open(&listing, folder, is_even, &wanted, &others, &st));
    assert_int_equal(wanted, FILES * 6 / 10);
    assert_int_equal(others, FILES * 4 / 10);
    listing.batch_names = batch_names;
    bool found;
    for (int number = 0; number < FILES; number++) {
        char want[16];
        if (number % 2 == 1 && number % 10 != 5) continue;
        snprintf(want, sizeof want, number % 2 ? "%03d/0" : "%03d", number);
        assert_ok(sl_listing_next(&listing, &found, &st));
        assert_true(found);
        assert_string_equal(listing.path + listing.root_bytes, want);
    }
    assert_ok(sl_listing_next(&listing, &found, &st));
    assert_false(found);
    sl_listing_close(&listing);
}

static void remove_entry(int root, int number) {
    char name[16];
    snprintf(name, sizeof name, "%03d/0", number);
    bool is_folder = unlinkat(root, name, 0) == 0;
    name[3] = 0;
    unlinkat(root, name, is_folder ? AT_REMOVEDIR : 0);
}

static void the_order_is_the_same_in_any_number_of_passes(void **state) {
    (void)state;
    char folder[] = "/tmp/sluice-listing-XXXXXX";
    assert_non_null(mkdtemp(folder));
    int root = open(folder, O_RDONLY | O_CLOEXEC);
    for (int i = 0; i < FILES; i++) make_entry(root, i * 7 % FILES);
    static const size_t batches[] = {1, 4, 7, 90, 179, 180, 181, 1000};
    for (size_t i = 0; i < SL_COUNT_OF(batches); i++) expect_order(folder, batches[i]);
    for (int i = 0; i < FILES; i++) remove_entry(root, i);
    close(root);
    assert_int_equal(rmdir(folder), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_order_is_the_same_in_any_number_of_passes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
