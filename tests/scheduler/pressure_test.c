/* The clock here is made up. */
#include "scheduler/pressure.h"

#include "tests/support.h"

static const int64_t second = 1000000000;

/* Busy for one second, in which it answered 1,000 requests. */
static sl_pressure measured(void) {
    return (sl_pressure){.busy_since_ns = second, .answers = 1000};
}

static void nothing_is_refused_before_a_request_has_expired(void **state) {
    (void)state;
    sl_pressure pressure = measured();
    assert_false(sl_pressure_refuses(&pressure, 1000000, second, 2 * second));
}

static void then_a_request_may_wait_for_half_its_timeout(void **state) {
    (void)state;
    sl_pressure pressure = measured();
    sl_pressure_note_expiry(&pressure, 2 * second);
    assert_false(sl_pressure_refuses(&pressure, 490, second, 2 * second));
    assert_true(sl_pressure_refuses(&pressure, 510, second, 2 * second));
    assert_false(sl_pressure_refuses(&pressure, 510, 2 * second, 2 * second));
}

static void refusals_go_on_as_long_as_the_overload(void **state) {
    (void)state;
    sl_pressure pressure = measured();
    sl_pressure_note_expiry(&pressure, 2 * second);
    for (int64_t now = 2; now < 10; now++, pressure.answers += 1000)
        assert_true(sl_pressure_refuses(&pressure, 600, second, now * second));
    assert_false(sl_pressure_refuses(&pressure, 600, second, 12 * second));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nothing_is_refused_before_a_request_has_expired),
        cmocka_unit_test(then_a_request_may_wait_for_half_its_timeout),
        cmocka_unit_test(refusals_go_on_as_long_as_the_overload),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
