#include "io/top/figures.h"

#include <math.h>

static const sl_text dash = {"–"};

json_t *sl_json_at(const json_t *json, const char *const keys[]) {
    json_t *found = json_object_get(json, *keys);
    return keys[1] ? sl_json_at(found, keys + 1) : found;
}

/* No true figure is negative or that large, and what is left converts to an integer safely. */
double sl_number(const json_t *json) {
    double number = json_number_value(json);
    return json_is_number(json) && number >= 0 && number < 1e18 ? number : NAN;
}

double sl_sample(const json_t *column, size_t age) {
    size_t size = json_array_size(column);
    return age < size ? sl_number(json_array_get(column, size - 1 - age)) : NAN;
}

static sl_text three_digits(double number, const char *unit) {
    sl_text out = {""};
    sl_text_append(&out, "%.*f%s", number < 9.995 ? 2 : number < 99.95, number, unit);
    return isfinite(number) ? out : dash;
}

sl_text sl_count_text(double count) {
    if (count >= 999.5e9) return three_digits(count / 1e12, " T");
    if (count >= 999.5e6) return three_digits(count / 1e9, " G");
    if (count >= 999999.5) return three_digits(count / 1e6, " M");
    if (isnan(count)) return dash;
    sl_text out = {""};
    long whole = lround(count);
    if (whole >= 1000)
        sl_text_append(&out, "%ld,%03ld", whole / 1000, whole % 1000);
    else
        sl_text_append(&out, "%.3g", round(count * 100) / 100);
    return out;
}

sl_text sl_time_text(double us) {
    if (us >= 999.5e3) return three_digits(us / 1e6, " s");
    if (us >= 999.5) return three_digits(us / 1e3, " ms");
    if (us == 0) return (sl_text){"0"};
    return us < 0.9995 ? three_digits(us * 1e3, " ns") : three_digits(us, " µs");
}

sl_text sl_percent_text(double share) {
    sl_text out = {""};
    sl_text_append(&out, "%.0f%%", 100 * SL_MIN(share, 1));
    return isnan(share) ? dash : out;
}

sl_text sl_bytes_text(double bytes) { return isnan(bytes) ? dash : sl_size_text((int64_t)bytes); }
