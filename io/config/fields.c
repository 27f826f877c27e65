#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "io/builtin/files.h"
#include "io/config/loader.h"

enum { MAX_NAME_BYTES = 255, MAX_SPELT_PROBLEMS = 100, MAX_LISTED_NAMES = 16 };

void sl_loader_about(sl_loader *loader, const char *kind, const char *subject) {
    loader->subject_kind = kind;
    loader->subject = subject;
}

void sl_loader_report(sl_loader *loader, sl_place place, const char *format, ...) {
    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (loader->subject)
        sl_problem(loader->problems, place, "%s '%s': %s", loader->subject_kind, loader->subject,
                   text);
    else
        sl_problem(loader->problems, place, "%s", text);
}

bool sl_loader_no_memory(sl_loader *loader) {
    return sl_loader_fail(loader, (sl_place){loader->path}, "out of memory");
}

void *sl_loader_alloc(sl_loader *loader, size_t count, size_t size) {
    void *block = sl_region_alloc(&loader->region, SL_MAX(count, 1), size);
    if (!block) sl_loader_no_memory(loader);
    return block;
}

const char **sl_loader_keys(sl_loader *loader, const sl_yaml *map, size_t *out_count) {
    *out_count = map && map->kind == SL_YAML_MAP ? map->count : 0;
    const char **keys = sl_loader_alloc(loader, *out_count, sizeof *keys);
    for (size_t i = 0; keys && i < *out_count; i++) keys[i] = map->items[i].key;
    return keys;
}

/* The start of a user's text, cut between characters. */
static sl_text quoted(const char *text) {
    int size = (int)strnlen(text, 100);
    while (size > 0 && (text[size] & 0xC0) == 0x80) size--;
    sl_text out;
    snprintf(out.text, sizeof out.text, "'%.*s%s'", size, text, text[size] ? "..." : "");
    return out;
}

bool sl_loader_expected(sl_loader *loader, const sl_yaml *value, const char *expected) {
    static const char *const kinds[] = {
        [SL_YAML_NULL] = "nothing", [SL_YAML_LIST] = "a list", [SL_YAML_MAP] = "a map"};
    if (value->kind == SL_YAML_BROKEN) return false;
    sl_text text = quoted(value->kind == SL_YAML_SCALAR ? value->text : "");
    const char *found = value->kind == SL_YAML_SCALAR ? text.text : kinds[value->kind];
    if (!value->key || value->key == loader->subject)
        return sl_loader_fail(loader, value->place, "expected %s, found %s", expected, found);
    return sl_loader_fail(loader, value->place, "%s: expected %s, found %s",
                          quoted(value->key).text, expected, found);
}

/* Each search reads every name, so a file full of wrong ones would take quadratic time. */
bool sl_loader_spelling(const sl_loader *loader) {
    return loader->problems->count < MAX_SPELT_PROBLEMS;
}

int sl_loader_unknown(sl_loader *loader, sl_place place, const char *what, const char *word,
                      const char *const names[], size_t count) {
    sl_speller speller = {.word = word};
    int nearest = -1;
    for (size_t i = 0; i < count && sl_loader_spelling(loader); i++) {
        sl_speller before = speller;
        sl_speller_offer(&speller, names[i]);
        if (strcmp(before.hint, speller.hint) != 0) nearest = (int)i;
    }
    char list[MAX_LISTED_NAMES * 64] = "";
    for (size_t i = 0, used = 0; nearest < 0 && count <= MAX_LISTED_NAMES && i < count; i++) {
        const char *joint = i == 0 ? "; expected " : i + 1 < count ? ", " : " or ";
        used += (size_t)snprintf(list + used, sizeof list - used, "%s%.48s", joint, names[i]);
    }
    sl_loader_report(loader, place, "unknown %s %s%s%s", what, quoted(word).text, speller.hint,
                     list);
    return nearest;
}

bool sl_read_map(sl_loader *loader, const sl_yaml *value) {
    return value->kind == SL_YAML_MAP || value->kind == SL_YAML_NULL ||
           sl_loader_expected(loader, value, "a map");
}

static size_t index_of(const char *word, const char *const names[], size_t count) {
    size_t index = 0;
    while (index < count && strcmp(names[index], word) != 0) index++;
    return index;
}

bool sl_read_keys(sl_loader *loader, const sl_yaml *map, const char *what, const char *const keys[],
                  size_t count, sl_yaml *out_values[]) {
    static sl_yaml broken = {SL_YAML_BROKEN};
    bool is_map = sl_read_map(loader, map), sound = is_map;
    for (size_t i = 0; i < count; i++) out_values[i] = is_map ? NULL : &broken;
    if (!is_map) return false;
    SL_EACH_ITEM(entry, map) {
        size_t index = index_of(entry->key, keys, count);
        if (index < count) {
            out_values[index] = entry;
            continue;
        }
        sound = false;
        int meant =
            sl_loader_unknown(loader, sl_yaml_key_place(entry), what, entry->key, keys, count);
        if (meant >= 0 && !out_values[meant]) out_values[meant] = &broken;
    }
    return sound;
}

bool sl_read_required(sl_loader *loader, const sl_yaml *map, const sl_yaml *value,
                      const char *key) {
    return value || sl_loader_fail(loader, map->key ? sl_yaml_key_place(map) : map->place,
                                   "'%s' is missing", key);
}

const char *sl_read_text(sl_loader *loader, const sl_yaml *value) {
    if (value->kind == SL_YAML_SCALAR) return value->text;
    sl_loader_expected(loader, value, "text");
    return NULL;
}

bool sl_read_name(sl_loader *loader, sl_place place, const char *name) {
    bool valid = *name && strlen(name) <= MAX_NAME_BYTES;
    for (const char *c = name; valid && *c; c++) valid = !iscntrl((unsigned char)*c);
    return valid || sl_loader_fail(loader, place,
                                   "a name must be 1 to %d bytes long, without control characters",
                                   MAX_NAME_BYTES);
}

bool sl_config_is_anchored(const char *path) {
    return path[0] == '/' || strncmp(path, "hf:", 3) == 0 || sl_is_builtin(path);
}

const char *sl_read_path(sl_loader *loader, sl_yaml *value) {
    if (value->kind != SL_YAML_SCALAR || !*value->text) {
        sl_loader_expected(loader, value, "a path");
        return NULL;
    }
    const char *end = strrchr(loader->path, sl_is_builtin(loader->path) ? ':' : '/');
    int folder_size =
        end && !sl_config_is_anchored(value->text) ? (int)(end + 1 - loader->path) : 0;
    value->path =
        sl_region_format(&loader->graph->region, "%.*s%s", folder_size, loader->path, value->text);
    if (!value->path) sl_loader_no_memory(loader);
    return value->path;
}

static bool parse_integer(const char *text, int64_t *out) {
    char *end;
    errno = 0;
    *out = strtoll(text, &end, 10);
    return end != text && !*end && errno == 0;
}

static bool parse_real(const char *text, double *out) {
    const char *magnitude = text + (*text == '-' || *text == '+');
    if (strcasecmp(magnitude, ".inf") == 0 || strcasecmp(magnitude, ".nan") == 0) {
        *out = copysign(strtod(magnitude + 1, NULL), *text == '-' ? -1 : 1);
        return true;
    }
    char *end;
    errno = 0;
    *out = strtod(text, &end);
    return end != text && !*end && !(errno == ERANGE && isinf(*out));
}

bool sl_parse_bool(const char *text, bool *out) {
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on"};
    for (size_t i = 0; i < SL_COUNT_OF(words); i++) {
        *out = i % 2;
        if (strcasecmp(text, words[i]) == 0) return true;
    }
    return false;
}

sl_dtype sl_spelt_dtype(const char *text) {
    bool flag;
    int64_t integer;
    double real;
    if (sl_parse_bool(text, &flag)) return SL_BOOL;
    if (parse_integer(text, &integer)) return SL_I64;
    return parse_real(text, &real) ? SL_F32 : SL_STRING;
}

bool sl_read_integer(sl_loader *loader, const sl_yaml *value, int64_t least, int64_t most,
                     int64_t *out) {
    if (value->kind == SL_YAML_SCALAR && parse_integer(value->text, out) && *out >= least &&
        *out <= most)
        return true;
    char expected[80] = "an integer";
    if (least > INT64_MIN)
        snprintf(expected, sizeof expected, "an integer from %" PRId64 " to %" PRId64, least, most);
    return sl_loader_expected(loader, value, expected);
}

bool sl_read_real(sl_loader *loader, const sl_yaml *value, double *out) {
    return (value->kind == SL_YAML_SCALAR && parse_real(value->text, out)) ||
           sl_loader_expected(loader, value, "a number");
}

bool sl_read_duration(sl_loader *loader, const sl_yaml *value, const char *key, int64_t *out_ns) {
    sl_status st;
    if (value->kind != SL_YAML_SCALAR)
        return sl_loader_expected(loader, value, "a duration such as 2ms");
    if (sl_parse_duration(value->text, out_ns, &st) == SL_OK) return true;
    sl_loader_report(loader, value->place, "'%s': %s", key, st.text);
    return false;
}

bool sl_read_bool(sl_loader *loader, const sl_yaml *value, bool *out) {
    return (value->kind == SL_YAML_SCALAR && sl_parse_bool(value->text, out)) ||
           sl_loader_expected(loader, value, "true or false");
}

bool sl_read_choice(sl_loader *loader, const sl_yaml *value, const char *const choices[],
                    int *out) {
    const char *text = sl_read_text(loader, value);
    if (!text) return false;
    size_t count = 0;
    while (choices[count]) count++;
    *out = (int)index_of(text, choices, count);
    if (choices[*out]) return true;
    sl_loader_unknown(loader, value->place, value->key ? value->key : "choice", text, choices,
                      count);
    return false;
}

bool sl_read_dtype(sl_loader *loader, const sl_yaml *value, sl_dtype *out) {
    const char *names[SL_DTYPE_END] = {0};
    for (int dtype = SL_NONE + 1; dtype < SL_DTYPE_END; dtype++)
        names[dtype - 1] = sl_dtype_name((sl_dtype)dtype);
    int index;
    if (!sl_read_choice(loader, value, names, &index)) return false;
    *out = (sl_dtype)(index + 1);
    return true;
}
