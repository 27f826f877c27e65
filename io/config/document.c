#include "io/config/document.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <yaml.h>

#include "engine/alloc.h"
#include "formats/loaded.h"
#include "io/builtin/files.h"
#include "io/config/variables.h"

enum { MAX_BYTES = 8 << 20, MAX_VALUES = 1 << 20, MAX_DEPTH = 32, MAX_DIRECTIVES = 64 };

/* What a part of the tree amounts to with its aliases written out. */
typedef struct {
    size_t values, bytes;
    int depth;
} weight;

typedef struct {
    sl_yaml value;
    weight weight;
} anchor;

typedef SL_ARRAY(sl_yaml) entries;

typedef struct {
    const char *path;
    sl_yaml_scope *scope;
    sl_region *region;
    sl_problems *problems;
    sl_characters source, expanded;
    size_t fed_bytes;
    yaml_parser_t parser;
    yaml_event_t event;
    sl_map anchors;
    weight total;   /* its depth is the greatest since the current value began */
    bool declaring; /* inside `parameters` */
    int first_variable_line;
} reader;

sl_yaml *sl_yaml_find(const sl_yaml *map, const char *key) {
    if (map->kind != SL_YAML_MAP) return NULL;
    SL_EACH_ITEM(entry, map) {
        if (strcmp(entry->key, key) == 0) return entry;
    }
    return NULL;
}

sl_place sl_yaml_key_place(const sl_yaml *entry) {
    return (sl_place){entry->place.file, entry->key_line, entry->key_column};
}

bool sl_yaml_spells_null(const char *text) {
    static const char *const spellings[] = {"", "~", "null", "Null", "NULL"};
    for (size_t i = 0; i < SL_COUNT_OF(spellings); i++)
        if (strcmp(text, spellings[i]) == 0) return true;
    return false;
}

static sl_place place_of(const reader *r, yaml_mark_t mark) {
    return (sl_place){r->path, (int)mark.line + 1, (int)mark.column + 1};
}

static sl_place here(const reader *r) { return place_of(r, r->event.start_mark); }

static sl_code no_memory(reader *r) {
    sl_problem(r->problems, (sl_place){r->path}, "out of memory");
    return SL_NO_MEMORY;
}

/* libyaml decodes ahead of its parser, and knows only the offset of a wrong byte. */
static sl_place place_of_byte(const reader *r, size_t offset) {
    sl_place place = {r->path, 1, 1};
    for (size_t i = 0; i < SL_MIN(offset, r->source.count); i++) {
        unsigned char byte = (unsigned char)r->source.items[i];
        if (byte == '\n') place = (sl_place){r->path, place.line + 1, 0};
        if (byte && (byte & 0xC0) != 0x80) place.column++;
    }
    return place;
}

static bool line_holds(const reader *r, size_t line, const char *part) {
    const char *at = r->source.items, *end = at + r->source.count;
    for (; line > 0 && (at = memchr(at, '\n', (size_t)(end - at))); line--) at++;
    return at && memmem(at, strcspn(at, "\n"), part, strlen(part));
}

/* The usual causes that libyaml's own words do not reveal. */
static const char *likely_cause(const reader *r) {
    size_t line = r->parser.problem_mark.line;
    const char *context = r->parser.context;
    if (context && strstr(context, "flow") && line_holds(r, line, "${"))
        return "; inside {} and [], a variable needs quotes: \"${NAME}\"";
    if (line_holds(r, line, "\t")) return "; indent with spaces, not tabs";
    if (line_holds(r, line, "\u00A0") || (line > 0 && line_holds(r, line - 1, "\u00A0")))
        return "; this line or the one before holds a no-break space (U+00A0)";
    return "";
}

static bool too_many_directives(const reader *r) {
    return r->parser.tag_directives.top - r->parser.tag_directives.start > MAX_DIRECTIVES;
}

static sl_code syntax_error(reader *r) {
    const yaml_parser_t *p = &r->parser;
    if (p->error == YAML_MEMORY_ERROR) return no_memory(r);
    if (too_many_directives(r))
        return sl_problem(r->problems, (sl_place){r->path, 1, 1}, "too many %%TAG directives");
    if (p->error == YAML_READER_ERROR)
        return sl_problem(r->problems, place_of_byte(r, p->problem_offset),
                          "%s; expected a pipeline file: YAML, saved as UTF-8", p->problem);
    char context[160] = "";
    if (p->context)
        snprintf(context, sizeof context, " %s that starts at line %zu", p->context,
                 p->context_mark.line + 1);
    return sl_problem(r->problems, place_of(r, p->problem_mark), "not valid YAML: %s%s%s",
                      p->problem, context, likely_cause(r));
}

static sl_code advance(reader *r) {
    yaml_event_delete(&r->event);
    return yaml_parser_parse(&r->parser, &r->event) ? SL_OK : syntax_error(r);
}

static sl_code too_large(reader *r) {
    return sl_problem(r->problems, here(r),
                      "with its aliases and variables written out, a pipeline file may hold %d "
                      "values and %d MiB of text; keep large constants in .npy files",
                      MAX_VALUES, MAX_BYTES >> 20);
}

static sl_code weigh(reader *r, weight added) {
    r->total.values += added.values;
    r->total.bytes += added.bytes;
    r->total.depth = SL_MAX(r->total.depth, added.depth);
    if (added.depth > MAX_DEPTH)
        return sl_problem(r->problems, here(r), "nested more than %d deep", MAX_DEPTH);
    return r->total.values > MAX_VALUES || r->total.bytes > MAX_BYTES ? too_large(r) : SL_OK;
}

static sl_code weigh_tree(reader *r, int depth, const sl_yaml *value) {
    size_t bytes = (value->key ? strlen(value->key) : 0) + (value->text ? strlen(value->text) : 0);
    SL_TRY(weigh(r, (weight){1, bytes, depth}));
    SL_EACH_ITEM(item, value) SL_TRY(weigh_tree(r, depth + 1, item));
    return SL_OK;
}

/* A parameter that is not text stands in whole, as an alias does. */
static sl_code read_parameter(reader *r, int depth, const sl_yaml *parameter, sl_yaml *out) {
    sl_place place = out->place;
    *out = *parameter;
    out->place = place;
    out->key = NULL;
    return weigh_tree(r, depth, out);
}

static sl_code read_scalar(reader *r, int depth, bool is_key, sl_yaml *out) {
    const char *text = (const char *)r->event.data.scalar.value;
    const sl_map *parameters = &r->scope->parameters;
    bool varies = !is_key && strstr(text, "${");
    if (varies && !r->first_variable_line) r->first_variable_line = out->place.line;
    const sl_yaml *whole = varies ? sl_variables_whole(text, parameters) : NULL;
    if (whole && whole->kind != SL_YAML_SCALAR) return read_parameter(r, depth, whole, out);
    out->quoted = !r->event.data.scalar.plain_implicit;
    out->kind =
        !is_key && !out->quoted && sl_yaml_spells_null(text) ? SL_YAML_NULL : SL_YAML_SCALAR;
    sl_status st = {SL_OK};
    if (strlen(text) != r->event.data.scalar.length) {
        sl_status_set(&st, SL_INVALID_INPUT, "text cannot hold the character \\0");
    } else if (varies &&
               sl_variables_expand(text, parameters, MAX_BYTES, &r->expanded, &st) == SL_OK) {
        text = r->expanded.items;
        out->quoted = false;
    }
    if (st.code == SL_TOO_LARGE) return too_large(r);
    if (st.code != SL_OK) {
        if (st.code != SL_UNAVAILABLE) sl_problem(r->problems, out->place, "%s", st.text);
        out->kind = SL_YAML_BROKEN;
    }
    SL_TRY(weigh(r, (weight){.bytes = strlen(text)}));
    out->text = sl_region_format(r->region, "%s", text);
    return out->text ? SL_OK : no_memory(r);
}

static sl_code read_alias(reader *r, int depth, sl_yaml *out) {
    const char *name = (const char *)r->event.data.alias.anchor;
    const anchor *found = sl_map_get(&r->anchors, name, strlen(name));
    if (!found) {
        sl_problem(r->problems, out->place, "no anchor &%s ends before this alias", name);
        return SL_OK;
    }
    sl_place place = out->place;
    *out = found->value;
    out->place = place;
    return weigh(r,
                 (weight){found->weight.values, found->weight.bytes, depth + found->weight.depth});
}

static sl_code read_value(reader *r, int depth, bool is_key, sl_yaml *out);

static sl_code read_items(reader *r, int depth, entries *list) {
    for (;;) {
        SL_TRY(advance(r));
        if (r->event.type == YAML_SEQUENCE_END_EVENT) return SL_OK;
        sl_yaml item;
        SL_TRY(read_value(r, depth, false, &item));
        if (!sl_array_push(list, item)) return no_memory(r);
    }
}

/* A map being read. Each key leads to the line that it stands on. */
typedef struct {
    entries *list;
    sl_map keys;
    bool declares; /* it is the file's `parameters` */
} map_builder;

static sl_code add_entry(reader *r, map_builder *map, const sl_yaml *entry, bool merged) {
    size_t size = strlen(entry->key);
    const int *first_line = sl_map_get(&map->keys, entry->key, size);
    if (first_line) {
        if (!merged)
            sl_problem(r->problems, sl_yaml_key_place(entry),
                       "duplicate key '%s'; the first is at line %d", entry->key, *first_line);
        return SL_OK;
    }
    int *line = sl_region_alloc(r->region, 1, sizeof *line);
    if (!line || !sl_map_put(&map->keys, entry->key, size, line) ||
        !sl_array_push(map->list, *entry))
        return no_memory(r);
    *line = entry->key_line;
    if (map->declares) r->scope->declare(r->scope, &map->list->items[map->list->count - 1]);
    return SL_OK;
}

static sl_code merge(reader *r, map_builder *map, const sl_yaml *source) {
    if (source->kind == SL_YAML_LIST) {
        SL_EACH_ITEM(item, source) SL_TRY(merge(r, map, item));
    } else if (source->kind == SL_YAML_MAP) {
        SL_EACH_ITEM(entry, source) SL_TRY(add_entry(r, map, entry, true));
    } else if (source->kind != SL_YAML_BROKEN) {
        sl_problem(r->problems, source->place, "<< takes a map, or a list of maps");
    }
    return SL_OK;
}

static void note_section(reader *r, const sl_yaml *key) {
    r->declaring = key->kind == SL_YAML_SCALAR && strcmp(key->text, "parameters") == 0;
    if (r->declaring && r->first_variable_line)
        sl_problem(r->problems, key->place,
                   "'parameters' must stand before the first variable, which is at line %d",
                   r->first_variable_line);
}

static sl_code read_entries(reader *r, int depth, map_builder *map) {
    sl_yaml merged = {SL_YAML_BROKEN};
    for (;;) {
        SL_TRY(advance(r));
        if (r->event.type == YAML_MAPPING_END_EVENT) return merge(r, map, &merged);
        sl_yaml key, entry;
        SL_TRY(read_value(r, depth, true, &key));
        if (depth == 1) note_section(r, &key);
        SL_TRY(advance(r));
        SL_TRY(read_value(r, depth, false, &entry));
        if (key.kind != SL_YAML_SCALAR) {
            if (key.kind != SL_YAML_BROKEN)
                sl_problem(r->problems, key.place, "a key must be text");
            continue;
        }
        entry.key = key.text;
        entry.key_line = key.place.line;
        entry.key_column = key.place.column;
        if (key.quoted || strcmp(key.text, "<<") != 0)
            SL_TRY(add_entry(r, map, &entry, false));
        else if (merged.key)
            sl_problem(r->problems, key.place, "duplicate key '<<'; write <<: [*one, *other]");
        else
            merged = entry;
    }
}

static sl_code read_collection(reader *r, int depth, sl_yaml *out) {
    entries list = {0};
    map_builder map = {&list, .declares = r->declaring && depth == 1};
    bool is_map = r->event.type == YAML_MAPPING_START_EVENT;
    out->kind = is_map ? SL_YAML_MAP : SL_YAML_LIST;
    out->flow = is_map ? r->event.data.mapping_start.style == YAML_FLOW_MAPPING_STYLE
                       : r->event.data.sequence_start.style == YAML_FLOW_SEQUENCE_STYLE;
    sl_code code = is_map ? read_entries(r, depth + 1, &map) : read_items(r, depth + 1, &list);
    if (code == SL_OK && list.count > 0) {
        out->items = sl_region_alloc(r->region, list.count, sizeof *list.items);
        out->count = list.count;
        if (out->items)
            memcpy(out->items, list.items, list.count * sizeof *list.items);
        else
            code = no_memory(r);
    }
    sl_map_deinit(&map.keys);
    sl_free(list.items);
    return code;
}

static void read_labels(const yaml_event_t *event, const char **out_anchor, const char **out_tag) {
    if (event->type == YAML_SCALAR_EVENT) {
        *out_anchor = (const char *)event->data.scalar.anchor;
        *out_tag = (const char *)event->data.scalar.tag;
    } else if (event->type == YAML_SEQUENCE_START_EVENT) {
        *out_anchor = (const char *)event->data.sequence_start.anchor;
        *out_tag = (const char *)event->data.sequence_start.tag;
    } else {
        *out_anchor = (const char *)event->data.mapping_start.anchor;
        *out_tag = (const char *)event->data.mapping_start.tag;
    }
}

static bool tag_known(const char *tag) {
    static const char *const tags[] = {YAML_STR_TAG,  YAML_INT_TAG, YAML_FLOAT_TAG,
                                       YAML_BOOL_TAG, YAML_SEQ_TAG, YAML_MAP_TAG};
    for (size_t i = 0; i < SL_COUNT_OF(tags); i++)
        if (strcmp(tag, tags[i]) == 0) return true;
    return false;
}

static sl_code read_value(reader *r, int depth, bool is_key, sl_yaml *out) {
    *out = (sl_yaml){.kind = SL_YAML_BROKEN, .place = here(r)};
    if (r->event.type == YAML_ALIAS_EVENT) return read_alias(r, depth, out);

    const char *name, *tag;
    read_labels(&r->event, &name, &tag);
    if (name && !(name = sl_region_format(r->region, "%s", name))) return no_memory(r);
    bool foreign = tag && !tag_known(tag);
    if (foreign) sl_problem(r->problems, out->place, "the tag '%s' has no meaning here", tag);

    weight before = r->total;
    r->total.depth = 0;
    SL_TRY(weigh(r, (weight){.values = 1, .depth = depth}));
    SL_TRY(r->event.type == YAML_SCALAR_EVENT ? read_scalar(r, depth, is_key, out)
                                              : read_collection(r, depth, out));
    if (foreign) *out = (sl_yaml){.kind = SL_YAML_BROKEN, .place = out->place};
    weight own = {r->total.values - before.values, r->total.bytes - before.bytes,
                  r->total.depth - depth};
    r->total.depth = SL_MAX(r->total.depth, before.depth);
    if (!name) return SL_OK;

    anchor *kept = sl_region_alloc(r->region, 1, sizeof *kept);
    if (!kept || !sl_map_put(&r->anchors, name, strlen(name), kept)) return no_memory(r);
    *kept = (anchor){*out, own};
    return SL_OK;
}

/* Empty documents, such as a stray --- at either end, are passed over. */
static sl_code read_stream(reader *r, sl_yaml *out_root) {
    *out_root = (sl_yaml){.kind = SL_YAML_NULL, .place = {r->path, 1, 1}, .text = ""};
    SL_TRY(advance(r));
    for (;;) {
        SL_TRY(advance(r));
        if (r->event.type == YAML_STREAM_END_EVENT) return SL_OK;
        SL_TRY(advance(r));
        sl_yaml root;
        SL_TRY(read_value(r, 0, false, &root));
        SL_TRY(advance(r));
        if (root.kind == SL_YAML_NULL) continue;
        if (out_root->kind != SL_YAML_NULL)
            return sl_problem(r->problems, root.place,
                              "a second YAML document; a file holds one pipeline");
        *out_root = root;
    }
}

/* libyaml compares each directive with all before it, so their number is checked as it reads. */
static int feed(void *context, unsigned char *buffer, size_t size, size_t *out_size) {
    reader *r = context;
    *out_size = SL_MIN(size, r->source.count - r->fed_bytes);
    memcpy(buffer, r->source.items + r->fed_bytes, *out_size);
    r->fed_bytes += *out_size;
    return !too_many_directives(r);
}

static sl_code read_source(reader *r, FILE *file) {
    enum { BLOCK = 1 << 16 };
    sl_characters *source = &r->source;
    do {
        if (!sl_array_reserve(source, source->count + BLOCK + 1)) return no_memory(r);
        source->count += fread(source->items + source->count, 1, BLOCK, file);
        source->items[source->count] = 0;
        if (ferror(file))
            return sl_problem(r->problems, (sl_place){r->path}, "%s", strerror(errno));
        if (source->count > MAX_BYTES)
            return sl_problem(r->problems, (sl_place){r->path},
                              "a pipeline file may be %d MiB at most; an ONNX file's name must "
                              "end in .onnx, and large constants belong in .npy files",
                              MAX_BYTES >> 20);
    } while (!feof(file));
    return SL_OK;
}

sl_yaml *sl_yaml_read(const char *path, sl_yaml_scope *scope, sl_region *region,
                      sl_problems *problems) {
    FILE *file = sl_is_builtin(path) ? sl_builtin_open(path) : fopen(path, "rbe");
    if (!file) {
        sl_problem(problems, (sl_place){path}, "cannot open: %s", strerror(errno));
        return NULL;
    }
    sl_loaded_note(path);
    reader r = {path, scope, region, problems};
    sl_code code = read_source(&r, file);
    fclose(file);
    sl_yaml *root = sl_region_alloc(region, 1, sizeof *root);
    if (code == SL_OK && (!root || !yaml_parser_initialize(&r.parser))) code = no_memory(&r);
    if (code == SL_OK) {
        yaml_parser_set_input(&r.parser, feed, &r);
        code = read_stream(&r, root);
    }
    scope->values = r.total.values;
    scope->bytes = r.source.count + r.total.bytes;
    yaml_event_delete(&r.event);
    yaml_parser_delete(&r.parser);
    sl_map_deinit(&r.anchors);
    sl_free(r.source.items);
    sl_free(r.expanded.items);
    return code == SL_OK ? root : NULL;
}
