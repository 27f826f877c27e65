#include "formats/data/number.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* digits times ten to the power of exponent */
typedef struct {
    uint64_t digits;
    int exponent;
} decimal;

static size_t put_word(const char *word, char *out) {
    size_t size = 0;
    for (; word[size]; size++) out[size] = word[size];
    return size;
}

/* Writes backwards from `end`, and returns where the digits begin. */
static char *digits_before(uint64_t value, char *end) {
    for (; value >= 100; value /= 100) {
        unsigned pair = (unsigned)(value % 100);
        *--end = (char)('0' + pair % 10);
        *--end = (char)('0' + pair / 10);
    }
    end[-1] = (char)('0' + (unsigned)value % 10);
    end[-2] = (char)('0' + (unsigned)value / 10);
    return end - 1 - (value >= 10);
}

static size_t put_digits(uint64_t value, char *out) {
    char room[24], *end = room + sizeof room, *digits = digits_before(value, end);
    memcpy(out, digits, (size_t)(end - digits));
    return (size_t)(end - digits);
}

/* Spelt as Python would: plainly from 0.0001 up to 1e16, else with an exponent. The digits stand
 * among zeros, and copies have fixed sizes, because branches on their count are mispredicted. */
static size_t put_decimal(decimal number, char *out) {
    char zeros[80], *end = zeros + 32;
    memset(zeros, '0', sizeof zeros);
    const char *digits = digits_before(number.digits, end);
    int whole = (int)(end - digits) + number.exponent;
    bool plain = whole > -4 && whole <= 16;
    int point = plain ? whole : 1, before = SL_MAX(point, 1);
    int after = SL_MAX((int)(end - digits) - point, (int)plain);
    memcpy(out, digits + point - before, 16);
    out[before] = '.';
    memcpy(out + before + 1, digits + point, 24);
    char *at = out + before + (after > 0) + after;
    if (!plain) {
        at += put_word(whole > 0 ? "e" : "e-", at);
        at += put_digits((uint64_t)abs(whole - 1), at);
    }
    return (size_t)(at - out);
}

static double power_of_ten(int exponent) {
    static const double coarse[] = {1e-32, 1e-24, 1e-16, 1e-8, 1e0, 1e8,
                                    1e16,  1e24,  1e32,  1e40, 1e48};
    static const double fine[] = {1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7};
    unsigned index = (unsigned)(exponent + 32);
    return coarse[index / 8] * fine[index % 8];
}

/* Also by way of a double, which is how most JSON readers go. */
static bool reads_back(decimal number, float value) {
    char text[SL_NUMBER_TEXT_BYTES];
    text[put_decimal(number, text)] = 0;
    return strtof(text, NULL) == value && (float)strtod(text, NULL) == value;
}

/* The outermost integer on the inner side of a scaled bound; `inward` is 1 or -1. The bound is off
 * by less than 1e-5, so one nearer than that to an integer is settled by reading it back, where it
 * could save a digit. */
static uint64_t inside(double bound, int inward, int exponent, float value) {
    int64_t nearest = (int64_t)(bound + 0.5);
    double margin = ((double)nearest - bound) * inward;
    bool within = margin > 1e-5 || (margin > -1e-5 && nearest % 10 == 0 &&
                                    reads_back((decimal){(uint64_t)nearest, exponent}, value));
    return (uint64_t)(within ? nearest : nearest + inward);
}

static double neighbour(float value, int step) {
    int32_t bits;
    memcpy(&bits, &value, sizeof bits);
    bits += step;
    memcpy(&value, &bits, sizeof bits);
    return isinf(value) ? 0x1p128 : value;
}

/* The numbers that round to a float lie between the midpoints to its neighbours, which a double
 * holds exactly. Scaled to nine or ten digits that range spans several integers, and digits are
 * dropped for as long as it still spans one. */
static decimal shortest_f32(float value) {
    /* 1233 / 4096 is log10(2); the offsets keep the shifted number positive. */
    int exponent = (((ilogbf(value) + 4096) * 1233) >> 12) - 1233 - 8;
    double scale = power_of_ten(-exponent), unit = 1;
    uint64_t low = inside((value + neighbour(value, -1)) / 2 * scale, 1, exponent, value);
    uint64_t high = inside((value + neighbour(value, 1)) / 2 * scale, -1, exponent, value);
    while ((low + 9) / 10 <= high / 10) {
        low = (low + 9) / 10;
        high /= 10;
        unit *= 10;
        exponent++;
    }
    uint64_t nearest = (uint64_t)llrint(value * scale / unit);
    return (decimal){SL_MAX(low, SL_MIN(high, nearest)), exponent};
}

static decimal shortest_f64(double value) {
    char text[SL_NUMBER_TEXT_BYTES];
    int count = value < DBL_MIN ? 1 : DBL_DIG;
    for (;; count++) {
        snprintf(text, sizeof text, "%.*e", count - 1, value);
        if (count == DBL_DECIMAL_DIG || strtod(text, NULL) == value) break;
    }
    decimal number = {0};
    const char *at = text;
    for (; *at != 'e'; at++)
        if (*at != '.') number.digits = number.digits * 10 + (uint64_t)(*at - '0');
    number.exponent = (int)strtol(at + 1, NULL, 10) - (count - 1);
    for (; number.digits % 10 == 0; number.digits /= 10) number.exponent++;
    return number;
}

static size_t put_magnitude(sl_dtype dtype, double value, char *out) {
    if (isinf(value)) return put_word("inf", out);
    if (value == 0) return put_word("0.0", out);
    return put_decimal(dtype == SL_F64 ? shortest_f64(value) : shortest_f32((float)value), out);
}

size_t sl_number_text(sl_dtype dtype, const void *data, int64_t index,
                      char out_text[SL_NUMBER_TEXT_BYTES]) {
    out_text[0] = '-';
    if (sl_dtype_in(dtype, SL_FLOATS)) {
        double value = sl_load_real(dtype, data, index);
        if (isnan(value)) return put_word("nan", out_text);
        size_t sign = signbit(value) != 0;
        return sign + put_magnitude(dtype, fabs(value), out_text + sign);
    }
    int64_t value = sl_load_integer(dtype, data, index);
    if (dtype == SL_BOOL) return put_word(value ? "true" : "false", out_text);
    size_t sign = value < 0;
    return sign + put_digits(sign ? -(uint64_t)value : (uint64_t)value, out_text + sign);
}
