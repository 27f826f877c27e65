/* Which columns of a CSV file each input and each kept name takes. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#include "engine/alloc.h"
#include "engine/log.h"
#include "formats/data/number_read.h"
#include "io/files/readers/header.h"
#include "io/files/readers/shelf.h"
#include "io/files/source.h"

typedef struct {
    const sl_csv_header *header;
    sl_source *source;
    const char **folded; /* the names, as `fold` makes them */
    sl_region region;
} chooser;

/* The same for every letter case, way of writing accents, and kind of space. NULL without memory.
 */
static const char *fold(chooser *c, sl_string name) {
    utf8proc_uint8_t *mapped = NULL;
    utf8proc_ssize_t size = utf8proc_map(
        (const utf8proc_uint8_t *)name.data, (utf8proc_ssize_t)name.size, &mapped,
        UTF8PROC_STABLE | UTF8PROC_COMPOSE | UTF8PROC_COMPAT | UTF8PROC_CASEFOLD | UTF8PROC_IGNORE);
    name = sl_line_unpadded(size < 0 ? name : (sl_string){(const char *)mapped, (size_t)size});
    const char *kept = sl_region_format(&c->region, "%.*s", (int)name.size, name.data);
    free(mapped);
    return kept;
}

static sl_string string_of(const char *text) { return (sl_string){text, strlen(text)}; }

static size_t count_equal(const char *const names[], size_t count, sl_string name,
                          size_t *out_cell) {
    size_t equal = 0;
    for (size_t i = 0; i < count; i++)
        if (sl_string_is(name, names[i])) equal++, *out_cell = i;
    return equal;
}

/* An exact spelling wins. SL_NOT_FOUND leaves the name in the status. */
static sl_code find(chooser *c, sl_string name, size_t *out_cell, sl_status *st) {
    const char *folded = fold(c, name);
    if (!folded) return sl_no_memory(st);
    size_t equal = count_equal(c->header->names, c->header->count, name, out_cell);
    if (equal == 0) equal = count_equal(c->folded, c->header->count, string_of(folded), out_cell);
    if (equal == 0)
        return sl_fail(st, SL_NOT_FOUND, "there is no column %s", sl_excerpt(name).text);
    if (equal == 1) return SL_OK;
    return sl_fail(st, SL_INVALID_INPUT, "%zu columns are named %s", equal, sl_excerpt(name).text);
}

/* NAME, or FIRST..LAST. */
static sl_code add_range(chooser *c, sl_pick *pick, sl_string range, sl_status *st) {
    size_t first = 0, last = 0;
    const char *dots = memmem(range.data, range.size, "..", 2), *end = range.data + range.size;
    sl_code code = find(c, range, &first, st);
    last = first;
    if (code == SL_NOT_FOUND && dots && pick->wanted) {
        SL_TRY(find(c, (sl_string){range.data, (size_t)(dots - range.data)}, &first, st));
        code = find(c, (sl_string){dots + 2, (size_t)(end - dots - 2)}, &last, st);
    }
    SL_TRY(code);
    if (last < first)
        return sl_fail(st, SL_INVALID_INPUT, "the columns %s stand in the opposite order",
                       sl_excerpt(range).text);
    for (; first <= last; first++)
        if (!sl_array_push(&pick->cells, first)) return sl_no_memory(st);
    return SL_OK;
}

/* A list with commas, unless a column has that whole name. */
static sl_code add_list(chooser *c, sl_pick *pick, const char *list, sl_status *st) {
    sl_code code = add_range(c, pick, string_of(list), st);
    if (code != SL_NOT_FOUND || !strchr(list, ',') || !pick->wanted) return code;
    for (size_t size;; list += size + 1) {
        size = strcspn(list, ",");
        SL_TRY(add_range(c, pick, (sl_string){list, size}, st));
        if (!list[size]) return SL_OK;
    }
}

/* The column of the input's name, or else NAME[0], NAME[1] and so on, as an output is written. */
static sl_code add_namesakes(chooser *c, sl_pick *pick, sl_status *st) {
    sl_code code = add_range(c, pick, string_of(pick->name), st);
    if (code != SL_NOT_FOUND) return code;
    const char *name = fold(c, string_of(pick->name)), *previous = "";
    if (!name) return sl_no_memory(st);
    for (size_t i = 0, size = strlen(name); i < c->header->count; i++) {
        if (strncmp(c->folded[i], name, size) != 0 || c->folded[i][size] != '[') continue;
        if (strverscmp(previous, c->folded[i]) >= 0)
            return sl_fail(st, SL_INVALID_INPUT, "column %s is out of order",
                           sl_excerpt(string_of(c->header->names[i])).text);
        previous = c->folded[i];
        if (!sl_array_push(&pick->cells, i)) return sl_no_memory(st);
    }
    return SL_OK;
}

static bool holds_only_numbers(const sl_csv_header *header) {
    for (size_t i = 0; i < header->least_cells; i++)
        if (sl_number_read(string_of(header->names[i]), &(char){0}, SL_F64, &(double){0}) ==
            SL_NUMBER_NONE)
            return false;
    return true;
}

/* Columns without a name, such as the index that pandas writes, are left out. */
static sl_code add_unused(chooser *c, sl_pick *pick, sl_status *st) {
    bool *used = sl_region_alloc(&c->region, c->header->count + 1, sizeof *used);
    if (!used) return sl_no_memory(st);
    SL_EACH (other, c->source->picks) {
        SL_EACH (cell, other->cells) used[*cell] = c->header->least_cells > 1 || other->wanted;
    }
    for (size_t i = 0; i < c->header->count; i++)
        if (!used[i] && *c->header->names[i] && !sl_array_push(&pick->cells, i))
            return sl_no_memory(st);
    return SL_OK;
}

/* An input that no name leads to gets the only column, or as many numbers as it needs if just those
 * are left. Since nobody chose them, it is said which they are. */
static sl_code add_rest(chooser *c, sl_pick *pick, bool alone, sl_status *st) {
    const sl_csv_header *header = c->header;
    const sl_dialect *dialect = c->source->dialect;
    bool texts = sl_dtype_in(pick->wanted->type.dtype, SL_TEXTS);
    if (!dialect->no_header && holds_only_numbers(header))
        return sl_fail(st, SL_INVALID_INPUT, "it holds numbers, not the names of columns; add %s",
                       sl_dialect_word(dialect, "--no-header, or name them with --column",
                                       "'header: false', or name them with 'column'"));
    if (alone && (!texts || header->least_cells == 1)) SL_TRY(add_unused(c, pick, st));
    size_t count = pick->cells.count;
    if (count == 0 || !sl_pick_shape(pick, (int64_t)count, &(sl_tensor){0}))
        return sl_fail(st, SL_NOT_FOUND, "there is no column %s; say with %s which to read",
                       sl_excerpt(string_of(pick->name)).text,
                       sl_dialect_word(dialect, "--column", "'column'"));
    if (dialect->no_header) return SL_OK;
    sl_text last = sl_excerpt(string_of(header->names[pick->cells.items[count - 1]]));
    sl_log(SL_LOG_WARNING,
           "%s has no column '%s', so it takes %s%s%s of the header in line %" PRId64,
           c->source->name, pick->name,
           sl_excerpt(string_of(header->names[pick->cells.items[0]])).text, count > 1 ? " to " : "",
           count > 1 ? last.text : "", header->line);
    return SL_OK;
}

static sl_code set_type(sl_pick *pick, sl_status *st) {
    if (pick->cells.count == 0) pick->type = (sl_tensor){0};
    if (pick->cells.count == 0 || sl_pick_shape(pick, (int64_t)pick->cells.count, &pick->type))
        return SL_OK;
    return sl_fail(st, SL_INVALID_INPUT,
                   "%zu column%s cannot make a row of input '%s', which is %s", pick->cells.count,
                   pick->cells.count == 1 ? "" : "s", pick->name,
                   sl_type_text(&pick->wanted->type).text);
}

static bool is_wanting(const sl_pick *pick) { return pick->cells.count == 0 && !pick->unasked; }

static sl_code choose(chooser *c, sl_status *st) {
    c->folded = sl_region_alloc(&c->region, c->header->count + 1, sizeof(char *));
    if (!c->folded) return sl_no_memory(st);
    for (size_t i = 0; i < c->header->count; i++)
        if (!(c->folded[i] = fold(c, string_of(c->header->names[i])))) return sl_no_memory(st);
    int wanting = 0;
    SL_EACH (pick, c->source->picks) {
        SL_EACH (list, pick->columns) SL_TRY(add_list(c, pick, *list, st));
        if (pick->columns.count == 0) SL_TRY(add_namesakes(c, pick, st));
        wanting += is_wanting(pick);
    }
    SL_EACH (pick, c->source->picks) {
        if (is_wanting(pick)) SL_TRY(add_rest(c, pick, wanting == 1, st));
        if (pick->wanted) SL_TRY(set_type(pick, st));
    }
    return SL_OK;
}

static void list_columns(const sl_csv_header *header, const sl_dialect *dialect, sl_status *st) {
    sl_text names = {""};
    size_t shown = 0;
    for (; shown < header->count && strlen(names.text) < 80; shown++)
        sl_text_append(&names, "%s%s", shown ? ", " : "",
                       sl_excerpt(string_of(header->names[shown])).text);
    if (shown < header->count) sl_text_append(&names, " and %zu more", header->count - shown);
    sl_status_set(st, SL_INVALID_INPUT, "%s. The columns are %s", st->text, names.text);
    if (!dialect->no_header)
        sl_status_set(st, SL_INVALID_INPUT, "%s. If the header is further down, add %s", st->text,
                      sl_dialect_word(dialect, "--skip-lines N", "'skip_lines'"));
}

sl_code sl_csv_header_serve(const sl_csv_header *header, sl_source *source, sl_status *st) {
    chooser c = {header, source};
    sl_code code = choose(&c, st);
    sl_region_deinit(&c.region);
    if (code == SL_OK) return SL_OK;
    if (code == SL_NOT_FOUND) list_columns(header, source->dialect, st);
    return sl_context(st, "%s, line %" PRId64, source->name, header->line);
}
