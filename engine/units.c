#include "engine/units.h"

#include <ctype.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>

typedef struct {
    const char *name;
    double factor;
} unit;

static const unit sizes[] = {
    {"B", 1},    {"KiB", 0x1p10}, {"MiB", 0x1p20}, {"GiB", 0x1p30}, {"TiB", 0x1p40},
    {"kB", 1e3}, {"MB", 1e6},     {"GB", 1e9},     {"TB", 1e12},    {0}};
static const unit durations[] = {{"ns", 1},   {"us", 1e3},   {"ms", 1e6},   {"s", 1e9},
                                 {"m", 60e9}, {"min", 60e9}, {"h", 3600e9}, {0}};

static bool parse_quantity(const char *text, const unit units[], int64_t *out_value) {
    char *end;
    if (!isdigit((unsigned char)*text) && *text != '.') return false;
    double number = strtod(text, &end);
    if (end == text) return false;
    while (*end == ' ') end++;
    for (const unit *u = units; u->name; u++) {
        if (strcasecmp(end, u->name) != 0 && (*end || number != 0)) continue;
        if (number * u->factor >= 0x1p62) return false;
        *out_value = llround(number * u->factor);
        return true;
    }
    return false;
}

sl_code sl_parse_size(const char *text, int64_t *out_bytes, sl_status *st) {
    if (parse_quantity(text, sizes, out_bytes)) return SL_OK;
    return sl_fail(st, SL_INVALID_INPUT,
                   "'%.60s' is not a size with a unit, such as 512B, 64MiB or 1.5GB", text);
}

sl_code sl_parse_duration(const char *text, int64_t *out_ns, sl_status *st) {
    if (parse_quantity(text, durations, out_ns)) return SL_OK;
    return sl_fail(st, SL_INVALID_INPUT,
                   "'%.60s' is not a duration with a unit, such as 250us, 5ms or 2s", text);
}

/* The next core number, or -1. */
static long read_core(const char **text) {
    char *end;
    *text += strspn(*text, " ");
    if (!isdigit((unsigned char)**text)) return -1;
    long core = strtol(*text, &end, 10);
    *text = end + strspn(end, " ");
    return core < SL_MAX_CORES ? core : -1;
}

sl_code sl_parse_cores(const char *text, sl_cores *out_cores, sl_status *st) {
    *out_cores = (sl_cores){0};
    for (const char *at = text;; at++) {
        long first = read_core(&at), last = first;
        if (*at == '-') {
            at++;
            last = read_core(&at);
        }
        if (first < 0 || last < first) break;
        for (long core = first; core <= last; core++) sl_cores_add(out_cores, (int)core);
        if (!*at) return SL_OK;
        if (*at != ',') break;
    }
    return sl_fail(st, SL_INVALID_INPUT, "'%.60s' is not a list of cores below %d, such as 0-3,8",
                   text, SL_MAX_CORES);
}

int sl_cores_count(const sl_cores *cores) {
    int count = 0;
    for (size_t i = 0; i < SL_COUNT_OF(cores->bits); i++)
        count += __builtin_popcountll(cores->bits[i]);
    return count;
}

void sl_text_append(sl_text *text, const char *format, ...) {
    size_t used = strlen(text->text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text->text + used, sizeof text->text - used, format, arguments);
    va_end(arguments);
}

sl_text sl_cores_text(const sl_cores *cores) {
    sl_text out = {""};
    for (int core = 0; core < SL_MAX_CORES; core++) {
        if (!sl_cores_has(cores, core)) continue;
        int first = core;
        while (core + 1 < SL_MAX_CORES && sl_cores_has(cores, core + 1)) core++;
        sl_text_append(&out, "%s%d", out.text[0] ? "," : "", first);
        if (core > first) sl_text_append(&out, "-%d", core);
    }
    return out;
}

sl_text sl_size_text(int64_t bytes) {
    const unit *u = sizes;
    while (u < sizes + 4 && (double)bytes >= u[1].factor) u++;
    sl_text out = {""};
    sl_text_append(&out, "%.10g %s", round((double)bytes / u->factor * 10) / 10, u->name);
    return out;
}

int64_t sl_now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}
