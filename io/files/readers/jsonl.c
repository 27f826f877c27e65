/* JSON Lines: a row is a line that is not blank. It is an object with a field for each input, or
 * the value of the only one. Rows are ready together only while their shapes agree. */
#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "engine/alloc.h"
#include "engine/log.h"
#include "formats/data/json_line.h"
#include "formats/data/lines.h"
#include "formats/data/number.h"
#include "formats/data/number_read.h"
#include "io/files/readers/shelf.h"
#include "io/files/source.h"

/* What the current line has for one input. */
typedef struct {
    json_t *value;   /* NULL if it is left out */
    sl_string label; /* for messages */
    sl_tensor type;
} finding;

typedef struct {
    sl_lines lines;
    sl_json_line fields;
    finding *found; /* as the picks */
    int64_t rows;   /* so far */
} reading;

static sl_string text_of(const json_t *string) {
    return (sl_string){json_string_value(string), json_string_length(string)};
}

static sl_string string_of(const char *text) { return (sl_string){text, strlen(text)}; }

static size_t count_named(const reading *r, sl_string name, bool exactly,
                          const sl_json_field **out_field) {
    size_t count = 0;
    SL_EACH (field, r->fields) {
        if (!field->key || json_string_length(field->key) != name.size) continue;
        if ((exactly ? strncmp : strncasecmp)(json_string_value(field->key), name.data,
                                              name.size) == 0)
            count++, *out_field = field;
    }
    return count;
}

/* An exact spelling wins over one in another letter case. */
static sl_code find(const reading *r, sl_string name, const sl_json_field **out_field,
                    sl_status *st) {
    *out_field = NULL;
    size_t count = count_named(r, name, true, out_field);
    if (count == 0) count = count_named(r, name, false, out_field);
    if (count <= 1) return SL_OK;
    return sl_fail(st, SL_INVALID_INPUT, "%zu fields are named %s", count, sl_excerpt(name).text);
}

static sl_code missing(const sl_source *source, sl_string name, sl_status *st) {
    const reading *r = source->state;
    sl_text names = {""};
    SL_EACH (field, r->fields) {
        if (field->key && strlen(names.text) < 100)
            sl_text_append(&names, "%s%s", *names.text ? ", " : "",
                           sl_excerpt(text_of(field->key)).text);
    }
    if (!*names.text)
        return sl_fail(st, SL_INVALID_INPUT, "expected an object with the field %s",
                       sl_excerpt(name).text);
    return sl_fail(st, SL_INVALID_INPUT, "there is no field %s, which %s can change; it has %s",
                   sl_excerpt(name).text, sl_dialect_word(source->dialect, "--column", "'column'"),
                   names.text);
}

/* Adds a field to `list`; or several, if it has none of that whole name with its commas. */
static sl_code gather(const sl_source *source, const char *names, json_t *list, sl_status *st) {
    const sl_json_field *field;
    SL_TRY(find(source->state, string_of(names), &field, st));
    for (size_t size = field ? strlen(names) : strcspn(names, ",");; size = strcspn(names, ",")) {
        SL_TRY(find(source->state, (sl_string){names, size}, &field, st));
        if (!field) return missing(source, (sl_string){names, size}, st);
        if (json_array_append(list, field->value) != 0) return sl_no_memory(st);
        if (!names[size]) return SL_OK;
        names += size + 1;
    }
}

static sl_code find_named(const sl_source *source, const sl_pick *pick, finding *f, sl_status *st) {
    json_t *list = f->value = json_array();
    if (!list) return sl_no_memory(st);
    SL_EACH (names, pick->columns) SL_TRY(gather(source, *names, list, st));
    if (pick->columns.count == 1) f->label = string_of(pick->columns.items[0]);
    if (json_array_size(list) > 1) return SL_OK;
    f->value = json_incref(json_array_get(list, 0));
    json_decref(list);
    return SL_OK;
}

static sl_code find_value(const sl_source *source, const sl_pick *pick, finding *f, sl_status *st) {
    const reading *r = source->state;
    f->label = string_of(pick->name);
    if (pick->columns.count > 0) return find_named(source, pick, f, st);
    const sl_json_field *field;
    SL_TRY(find(r, f->label, &field, st));
    if (r->fields.count == 1 && !r->fields.items->key && pick == source->picks.items)
        field = r->fields.items;
    if (field && !(pick->unasked && json_is_null(field->value)))
        f->value = json_incref(field->value);
    return field || pick->unasked ? SL_OK : missing(source, f->label, st);
}

static bool has_shape(const json_t *value, const sl_dim shape[], int rank) {
    if (rank == 0 || !json_is_array(value)) return rank == 0 && !json_is_array(value);
    for (size_t i = 0; i < json_array_size(value); i++)
        if (!has_shape(json_array_get(value, i), shape + 1, rank - 1)) return false;
    return (int64_t)json_array_size(value) == shape[0];
}

/* Nested lists must have the input's axes. One value or a flat list is laid out as cells are. */
static sl_code measure(const sl_pick *pick, finding *f, sl_status *st) {
    const sl_tensor *wanted = &pick->wanted->type;
    sl_tensor held = sl_tensor_shaped(wanted->dtype, 1, &(sl_dim){-1});
    for (const json_t *list = f->value; json_is_array(list) && held.rank < SL_MAX_RANK;
         list = json_array_get(list, 0))
        held.shape[held.rank++] = (int64_t)json_array_size(list);
    if (!has_shape(f->value, held.shape + 1, held.rank - 1))
        return sl_fail(st, SL_INVALID_INPUT, "its lists differ in length or depth");
    f->type = held;
    bool fits = held.rank == wanted->rank || wanted->rank == SL_UNKNOWN_RANK;
    for (int axis = 1; fits && axis < wanted->rank; axis++)
        fits = wanted->shape[axis] < 0 || wanted->shape[axis] == held.shape[axis];
    if (fits ||
        (held.rank <= 2 && sl_pick_shape(pick, held.rank == 2 ? held.shape[1] : 1, &f->type)))
        return SL_OK;
    return sl_fail(st, SL_INVALID_INPUT, "it is a row of %s, but input '%s' is %s",
                   sl_type_text(&held).text, pick->name, sl_type_text(wanted).text);
}

static sl_code find_all(const sl_source *source, sl_status *st) {
    finding *f = ((const reading *)source->state)->found;
    for (const sl_pick *pick = source->picks.items;
         pick < source->picks.items + source->picks.count && pick->wanted; pick++, f++) {
        SL_TRY(find_value(source, pick, f, st));
        if (f->value && measure(pick, f, st) != SL_OK)
            return sl_context(st, "field %s", sl_excerpt(f->label).text);
    }
    return SL_OK;
}

static sl_code wrong_kind(const json_t *value, sl_dtype dtype, sl_status *st) {
    const char *wanted = sl_dtype_in(dtype, SL_TEXTS) ? "a string" : "a number";
    if (json_is_string(value))
        return sl_fail(st, SL_INVALID_INPUT, "expected %s, found the string %s", wanted,
                       sl_excerpt(text_of(value)).text);
    return sl_fail(st, SL_INVALID_INPUT, "expected %s, found %s", wanted,
                   json_is_null(value)      ? "null"
                   : json_is_object(value)  ? "an object"
                   : json_is_boolean(value) ? "true or false"
                                            : "a number");
}

static sl_code add_number(sl_pick *pick, const json_t *value, sl_status *st) {
    sl_dtype dtype = pick->type.dtype;
    if (!json_is_number(value) && !(json_is_boolean(value) && dtype == SL_BOOL))
        return wrong_kind(value, dtype, st);
    void *room = sl_pick_number(pick);
    if (!room) return sl_no_memory(st);
    double real = json_real_value(value);
    int64_t integer = json_is_true(value) ? 1 : json_integer_value(value);
    bool is_real = json_is_real(value);
    if (is_real ? sl_number_fit_real(real, dtype, room)
                : sl_number_fit_integer(integer, dtype, room))
        return SL_OK;
    char text[SL_NUMBER_TEXT_BYTES];
    size_t size = is_real ? sl_number_text(SL_F64, &real, 0, text)
                          : sl_number_text(SL_I64, &integer, 0, text);
    return sl_fail(st, SL_INVALID_INPUT, "%.*s does not fit in %s", (int)size, text,
                   sl_dtype_name(dtype));
}

static sl_code add_value(sl_pick *pick, const json_t *value, sl_status *st) {
    if (json_is_array(value)) {
        for (size_t i = 0; i < json_array_size(value); i++)
            SL_TRY(add_value(pick, json_array_get(value, i), st));
        return SL_OK;
    }
    if (!sl_dtype_in(pick->type.dtype, SL_TEXTS)) return add_number(pick, value, st);
    if (!json_is_string(value)) return wrong_kind(value, pick->type.dtype, st);
    sl_pick_text(pick, text_of(value));
    return SL_OK;
}

static sl_code keep_field(const sl_source *source, sl_pick *pick, bool sound, sl_status *st) {
    const reading *r = source->state;
    const sl_json_field *field;
    SL_TRY(find(r, string_of(pick->columns.items[0]), &field, st));
    if (!field && sound && r->rows == 0)
        sl_log(SL_LOG_WARNING, "%s, line %" PRId64 " has no field '%s' to keep", source->name,
               r->lines.given.number, pick->columns.items[0]);
    if (!field || json_is_null(field->value)) return SL_OK;
    if (json_is_string(field->value))
        sl_pick_keep(pick, SL_KEPT_TEXT, text_of(field->value));
    else
        sl_pick_keep(pick, SL_KEPT_JSON, field->text);
    return SL_OK;
}

/* False if rows of other shapes are waiting. */
static bool adopt_shapes(sl_source *source) {
    const finding *found = ((const reading *)source->state)->found;
    for (size_t i = 0; i < source->picks.count && source->picks.items[i].wanted; i++) {
        sl_tensor *type = &source->picks.items[i].type;
        if (type->dtype == found[i].type.dtype && sl_tensor_same_shape(type, &found[i].type))
            continue;
        if (source->ready > 0) return false;
        *type = found[i].type;
    }
    return true;
}

static void forget_findings(const sl_source *source) {
    finding *found = ((const reading *)source->state)->found;
    for (size_t i = 0; found && i < source->picks.count; i++) {
        json_decref(found[i].value);
        found[i] = (finding){0};
    }
}

static sl_code add_line(sl_source *source, sl_string line, sl_status *st) {
    reading *r = source->state;
    sl_status why, later;
    forget_findings(source);
    why.code = sl_line_check(line, &why);
    /* Bytes that are not UTF-8 leave the fields before them, which may hold the row's id. */
    sl_code parsed =
        sl_json_line_parse(&r->fields, why.code == SL_TOO_LARGE ? string_of("{}") : line,
                           why.code == SL_OK ? &why : &later);
    if (why.code == SL_OK) why.code = parsed == SL_OK ? find_all(source, &why) : parsed;
    source->full = why.code == SL_OK && !adopt_shapes(source);
    if (source->full) return SL_OK;
    for (size_t i = 0; i < source->picks.count; i++) {
        sl_pick *pick = &source->picks.items[i];
        const finding *f = &r->found[i];
        if (!pick->wanted)
            keep_field(source, pick, why.code == SL_OK, why.code == SL_OK ? &why : &later);
        else if (why.code == SL_OK && f->value && add_value(pick, f->value, &why) != SL_OK)
            sl_context(&why, "field %s", sl_excerpt(f->label).text);
    }
    r->rows++;
    return sl_shelve(source, r->lines.given.number, &why, st);
}

/* A .json file, taken for JSON Lines, would be one bad row after another. */
static sl_code check_first(const sl_source *source, sl_string line, sl_status *st) {
    const reading *r = source->state;
    sl_string rest = sl_line_unpadded((sl_string){line.data + 1, line.size - 1});
    bool list = line.data[0] == '[' && (rest.size == 0 || rest.data[0] == '{');
    SL_TRY(sl_lines_check_file(&r->lines, line, st));
    if (!list && !sl_string_is(line, "{")) return SL_OK;
    return sl_fail(st, SL_INVALID_INPUT,
                   "%s, line %" PRId64 ": this begins %s, but JSON Lines has one object on each "
                   "line; `jq -c '%s'` converts it",
                   source->name, r->lines.given.number,
                   list ? "one list of objects" : "an object of several lines", list ? ".[]" : ".");
}

static sl_code scan(sl_source *source, int64_t wanted, sl_status *st) {
    reading *r = source->state;
    for (sl_string line; sl_shelf_has_room(source, wanted);) {
        if (!sl_lines_next(&r->lines, &line)) {
            source->complete = source->feed.ended;
            break;
        }
        sl_string bare = line.size > SL_MAX_LINE_BYTES ? line : sl_line_unpadded(line);
        if (bare.size > 0 && r->rows == 0) SL_TRY(check_first(source, bare, st));
        if (bare.size > 0) SL_TRY(add_line(source, line, st));
        (source->full ? sl_lines_rewind : sl_lines_drop)(&r->lines);
    }
    return SL_OK;
}

static sl_code open_jsonl(sl_source *source, sl_status *st) {
    reading *r = source->state;
    r->lines.feed = &source->feed;
    r->found = sl_calloc(source->picks.count, sizeof *r->found);
    sl_shelf_open(source, SL_I64);
    return r->found ? SL_OK : sl_no_memory(st);
}

static void close_jsonl(sl_source *source) {
    reading *r = source->state;
    forget_findings(source);
    sl_free(r->found);
    sl_json_line_deinit(&r->fields);
}

const sl_reader sl_reader_jsonl = {.unit = "line",
                                   .records = true,
                                   .columns = true,
                                   .shapes_vary = true,
                                   .state_bytes = sizeof(reading),
                                   .open = open_jsonl,
                                   .scan = scan,
                                   .take = sl_shelf_take,
                                   .close = close_jsonl};
