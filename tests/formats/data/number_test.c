#include "tests/support.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "formats/data/number.h"

static sl_text text_of(sl_dtype dtype, const void *value) {
    sl_text out;
    out.text[sl_number_text(dtype, value, 0, out.text)] = 0;
    return out;
}

static void spellings(void **state) {
    (void)state;
    static const struct {
        float value;
        const char *text;
    } cases[] = {
        {0, "0.0"},
        {-0.0f, "-0.0"},
        {1, "1.0"},
        {0.1f, "0.1"},
        {-123.456f, "-123.456"},
        {1e-4f, "0.0001"},
        {1.5e-5f, "1.5e-5"},
        {9e9f, "9000000000.0"},
        {1e16f, "1e16"},
        {FLT_MAX, "3.4028235e38"},
        {FLT_TRUE_MIN, "1e-45"},
        {NAN, "nan"},
        {-INFINITY, "-inf"},
    };
    for (size_t i = 0; i < SL_COUNT_OF(cases); i++)
        assert_string_equal(text_of(SL_F32, &cases[i].value).text, cases[i].text);
    assert_string_equal(text_of(SL_F64, &(double){0.1 + 0.2}).text, "0.30000000000000004");
    assert_string_equal(text_of(SL_F64, &(double){-DBL_MAX}).text, "-1.7976931348623157e308");
    assert_string_equal(text_of(SL_F64, &(double){DBL_TRUE_MIN}).text, "5e-324");
    assert_string_equal(text_of(SL_F64, &(double){250}).text, "250.0");
    assert_string_equal(text_of(SL_I64, &(int64_t){INT64_MIN}).text, "-9223372036854775808");
    assert_string_equal(text_of(SL_U8, &(uint8_t){0}).text, "0");
    assert_string_equal(text_of(SL_BOOL, &(uint8_t){1}).text, "true");
}

static int significant_digits(const char *text) {
    int count = 0, zeros = 0;
    for (text += strspn(text, "0."); *text && *text != 'e'; text++) {
        if (*text == '0') zeros++;
        if (*text > '0') count += zeros + 1, zeros = 0;
    }
    return count;
}

static bool reads_back(const char *text, float value) {
    return strtof(text, NULL) == value && (float)strtod(text, NULL) == value;
}

static void check_shortest(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    if (!isfinite(value) || value == 0) return;
    sl_text text = text_of(SL_F32, &value), shorter;
    if (!reads_back(text.text, value)) fail_msg("%s is not %a", text.text, value);
    int digits = significant_digits(text.text);
    if (digits == 1) return;
    snprintf(shorter.text, sizeof shorter.text, "%.*e", digits - 2, value);
    if (reads_back(shorter.text, value)) fail_msg("%s would do for %s", shorter.text, text.text);
}

static void float32_is_exact_and_shortest(void **state) {
    (void)state;
    for (uint32_t exponent = 0; exponent < 256; exponent++)
        for (uint32_t step = 0; step < 16; step++)
            check_shortest(((exponent << 23) + step - 8) & INT32_MAX);
    uint64_t seed = 1;
    for (int i = 0; i < 200000; i++) check_shortest((uint32_t)(sl_test_random(&seed) >> 33));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(spellings),
        cmocka_unit_test(float32_is_exact_and_shortest),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
