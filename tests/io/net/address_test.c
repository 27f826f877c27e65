/* Only parses: nothing here opens a socket. */
#include "tests/support.h"

#include "io/net/address.h"

static void addresses_read_back_and_know_their_reach(void **state) {
    (void)state;
    static const struct {
        const char *text;
        bool is_private;
    } cases[] = {
        {"127.0.0.1:7400", true}, {"127.8.9.10:0", true},         {"[::1]:65535", true},
        {"unix:a:b/c", true},     {"[::ffff:127.0.0.1]:1", true}, {"0.0.0.0:7400", false},
        {"[::]:7400", false},     {"192.0.2.1:7400", false},
    };
    for (size_t i = 0; i < SL_COUNT_OF(cases); i++) {
        sl_status st;
        sl_address address;
        assert_ok(sl_address_parse(cases[i].text, &address, &st));
        assert_string_equal(sl_address_text(&address).text, cases[i].text);
        assert_int_equal(sl_address_is_private(&address), cases[i].is_private);
    }
}

static void malformed_addresses_are_refused(void **state) {
    (void)state;
    const char *const cases[] = {"",         "7400",       ":7400",        "[]:1",
                                 "::1:7400", "127.0.0.1:", "127.0.0.1:-1", "127.0.0.1:65536",
                                 "unix:"};
    for (size_t i = 0; i < SL_COUNT_OF(cases); i++) {
        sl_status st;
        sl_address address;
        assert_int_equal(sl_address_parse(cases[i], &address, &st), SL_INVALID_INPUT);
        assert_contains(st.text, "expected");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(addresses_read_back_and_know_their_reach),
        cmocka_unit_test(malformed_addresses_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
