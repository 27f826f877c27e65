#include "tests/support.h"

#include "engine/log.h"
#include "engine/units.h"

static void gather(void *context, sl_log_level level, const char *message) {
    sl_text_append(context, "[%s %s]", sl_log_level_name(level), message);
}

static void a_sink_gets_the_enabled_messages_as_they_are(void **state) {
    (void)state;
    sl_text seen = {""};
    sl_log_set_sink(gather, &seen);
    assert_false(sl_log_enabled(SL_LOG_DEBUG));
    sl_log(SL_LOG_DEBUG, "hidden");
    sl_log(SL_LOG_INFO, "a\n%d", 1);
    sl_log_set_level(SL_LOG_ERROR);
    sl_log(SL_LOG_WARNING, "hidden");
    sl_log(SL_LOG_ERROR, "b");
    sl_log_set_level(SL_LOG_DEBUG);
    sl_log(SL_LOG_DEBUG, "c");
    sl_log_set_sink(NULL, NULL);
    sl_log(SL_LOG_DEBUG, "this line is for standard error");
    assert_string_equal(seen.text, "[info a\n1][error b][debug c]");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sink_gets_the_enabled_messages_as_they_are)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
