/* jansson keeps no text of a number, and refuses a whole document for one long integer. So it gets
 * an object's keys and values one at a time, and tells where each ends. */
#include "formats/data/json_line.h"

#include <ctype.h>

#include "engine/alloc.h"

typedef struct {
    const char *start, *at, *end;
} cursor;

static void skip_spaces(cursor *c) {
    while (c->at < c->end && isblank((unsigned char)*c->at)) c->at++;
}

static bool accept(cursor *c, char mark) {
    skip_spaces(c);
    if (c->at == c->end || *c->at != mark) return false;
    c->at++;
    return true;
}

static sl_code invalid(const cursor *c, const char *why, sl_status *st) {
    return sl_fail(st, SL_INVALID_INPUT, "not valid JSON at byte %td: %s", c->at - c->start + 1,
                   why);
}

static sl_code read_value(cursor *c, json_t **out_value, sl_string *out_text, sl_status *st) {
    const size_t flags = JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK | JSON_ALLOW_NUL;
    json_error_t error = {0};
    skip_spaces(c);
    size_t size = (size_t)(c->end - c->at);
    *out_value = json_loadb(c->at, size, flags, &error);
    if (!*out_value && json_error_code(&error) == json_error_numeric_overflow)
        *out_value = json_loadb(c->at, size, flags | JSON_DECODE_INT_AS_REAL, &error);
    if (!*out_value) {
        c->at += SL_MAX(error.position - 1, 0);
        return *error.text ? invalid(c, error.text, st) : sl_no_memory(st);
    }
    *out_text = (sl_string){c->at, (size_t)error.position};
    c->at += error.position;
    return SL_OK;
}

static sl_code read_key(cursor *c, sl_json_field *field, sl_status *st) {
    skip_spaces(c);
    if (c->at == c->end || *c->at != '"') return invalid(c, "expected a name in double quotes", st);
    SL_TRY(read_value(c, &field->key, &field->text, st));
    return accept(c, ':') ? SL_OK : invalid(c, "expected ':'", st);
}

static sl_code add_field(sl_json_line *line, cursor *c, bool named, sl_status *st) {
    sl_json_field field = {0};
    sl_code code = named ? read_key(c, &field, st) : SL_OK;
    if (code == SL_OK) code = read_value(c, &field.value, &field.text, st);
    if (code == SL_OK && !sl_array_push(line, field)) code = sl_no_memory(st);
    if (code == SL_OK) return SL_OK;
    json_decref(field.key);
    json_decref(field.value);
    return code;
}

static sl_code add_members(sl_json_line *line, cursor *c, sl_status *st) {
    if (accept(c, '}')) return SL_OK;
    do {
        SL_TRY(add_field(line, c, true, st));
    } while (accept(c, ','));
    return accept(c, '}') ? SL_OK : invalid(c, "expected ',' or '}'", st);
}

static void clear(sl_json_line *line) {
    SL_EACH (field, *line) {
        json_decref(field->key);
        json_decref(field->value);
    }
    line->count = 0;
}

sl_code sl_json_line_parse(sl_json_line *line, sl_string text, sl_status *st) {
    cursor c = {text.data, text.data, text.data + text.size};
    clear(line);
    SL_TRY(accept(&c, '{') ? add_members(line, &c, st) : add_field(line, &c, false, st));
    skip_spaces(&c);
    return c.at == c.end ? SL_OK : invalid(&c, "expected the end of the line", st);
}

void sl_json_line_deinit(sl_json_line *line) {
    clear(line);
    sl_free(line->items);
    *line = (sl_json_line){0};
}
