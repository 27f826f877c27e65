#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "engine/alloc.h"
#include "formats/data/lines.h"
#include "formats/data/npy.h"
#include "formats/loaded.h"
#include "io/config/loader.h"
#include "io/files/column_file.h"

/* Those from FORMAT on go with `file`, and those from COLUMN on with one that has columns. */
enum {
    FILE_KEY,
    VALUE,
    DTYPE,
    FORMAT,
    KEY,
    TRIM,
    CAST,
    COLUMN,
    DELIMITER,
    DECIMAL,
    SKIP_LINES,
    HEADER,
    QUOTES,
    KEY_COUNT
};
static const char *const keys[KEY_COUNT] = {
    "file",   "value",     "dtype",   "format",     "key",    "trim",  "cast",
    "column", "delimiter", "decimal", "skip_lines", "header", "quotes"};

/* Those from CSV on have columns. */
enum { NPY, TXT, SAFETENSORS, CSV, TSV, JSONL, FORMAT_COUNT };
static const char *const extensions[FORMAT_COUNT] = {".npy", ".txt", ".safetensors",
                                                     ".csv", ".tsv", ".jsonl"};

/* A constant's file, and how it is to be read. */
typedef struct {
    sl_yaml *const *values;
    const char *name, *path; /* the first as the file spells it */
    int format;
    const sl_safetensors *weights;
    const char *key;
    bool trim;
    sl_dtype cast; /* or SL_NONE */
    sl_words columns;
    sl_dialect dialect;
} source;

static bool find_format(sl_loader *loader, source *s) {
    if (s->values[FORMAT]) {
        const char *names[FORMAT_COUNT + 1] = {0};
        for (int i = 0; i < FORMAT_COUNT; i++) names[i] = extensions[i] + 1;
        return sl_read_choice(loader, s->values[FORMAT], names, &s->format);
    }
    const sl_yaml *file = s->values[FILE_KEY];
    const char *dot = strrchr(file->text, '.');
    for (s->format = 0; dot && s->format < FORMAT_COUNT; s->format++)
        if (strcasecmp(dot, extensions[s->format]) == 0) return true;
    sl_loader_unknown(loader, file->place, "file type", dot ? dot : file->text, extensions,
                      FORMAT_COUNT);
    return false;
}

static bool only_for(sl_loader *loader, const source *s, int key, int format) {
    const sl_yaml *value = s->values[key];
    if (!value || s->format == format) return true;
    return value->key && sl_loader_fail(loader, sl_yaml_key_place(value),
                                        "'%s' is only for %s files", keys[key], extensions[format]);
}

/* The first name that the file has, else the first, for which reading will fail. */
static bool find_key(sl_loader *loader, source *s) {
    const sl_yaml *given = s->values[KEY];
    const bool several = given->kind == SL_YAML_LIST && given->count > 0;
    s->weights = sl_loader_weights(loader, s->path, s->values[FILE_KEY]->place);
    for (size_t i = several ? given->count : 1; i-- > 0;) {
        const char *key = sl_read_text(loader, several ? &given->items[i] : given);
        if (!key || !s->weights) return false;
        if (sl_safetensors_has(s->weights, key) || (i == 0 && !s->key)) s->key = key;
    }
    return true;
}

static bool read_columns(sl_loader *loader, source *s) {
    const sl_yaml *given = s->values[COLUMN];
    const bool several = given->kind == SL_YAML_LIST && given->count > 0;
    s->columns.count = several ? given->count : 1;
    s->columns.items = sl_loader_alloc(loader, s->columns.count, sizeof(char *));
    for (size_t i = 0; s->columns.items && i < s->columns.count; i++)
        if (!(s->columns.items[i] = sl_read_text(loader, several ? &given->items[i] : given)))
            return false;
    return s->columns.items != NULL;
}

static bool read_dialect(sl_loader *loader, source *s) {
    sl_yaml *const *values = s->values;
    sl_dialect *dialect = &s->dialect;
    bool header = true, quotes = true;
    bool sound = !values[COLUMN] || read_columns(loader, s);
    sound &= !values[DELIMITER] || (dialect->delimiter = sl_read_text(loader, values[DELIMITER]));
    sound &= !values[DECIMAL] || (dialect->decimal = sl_read_text(loader, values[DECIMAL]));
    sound &= !values[SKIP_LINES] ||
             sl_read_integer(loader, values[SKIP_LINES], 0, INT32_MAX, &dialect->skip_lines);
    sound &= !values[HEADER] || sl_read_bool(loader, values[HEADER], &header);
    sound &= !values[QUOTES] || sl_read_bool(loader, values[QUOTES], &quotes);
    dialect->format = extensions[s->format] + 1;
    dialect->no_header = !header;
    dialect->no_quotes = !quotes;
    dialect->in_config = true;
    return sound;
}

static bool read_source(sl_loader *loader, const sl_yaml *map, source *s) {
    sl_yaml *const *values = s->values;
    s->path = sl_read_path(loader, values[FILE_KEY]);
    if (!s->path || !find_format(loader, s)) return false;
    bool sound = only_for(loader, s, KEY, SAFETENSORS);
    sound &= only_for(loader, s, TRIM, TXT) &&
             (!values[TRIM] || sl_read_bool(loader, values[TRIM], &s->trim));
    sound &= !values[CAST] || (sl_read_dtype(loader, values[CAST], &s->cast) &&
                               (sl_dtype_in(s->cast, SL_FLOATS) ||
                                sl_loader_expected(loader, values[CAST], "a float type")));
    if (s->format >= CSV) return read_dialect(loader, s) && sound;
    for (int key = COLUMN; key < KEY_COUNT; key++) sound &= only_for(loader, s, key, CSV);
    if (s->format != SAFETENSORS) return sound;
    return sl_read_required(loader, map, values[KEY], keys[KEY]) && find_key(loader, s) && sound;
}

static sl_code cast(const source *s, sl_tensor *tensor, sl_status *st) {
    if (sl_dtype_in(tensor->dtype, SL_TEXTS))
        return sl_fail(st, SL_INVALID_INPUT, "%s holds text, which cannot be cast", s->path);
    sl_tensor converted = sl_tensor_shaped(s->cast, tensor->rank, tensor->shape);
    SL_TRY(sl_tensor_allocate(&converted, st));
    for (int64_t i = sl_tensor_count(tensor); i-- > 0;)
        sl_store_real(s->cast, converted.data, i, sl_tensor_real(tensor, i));
    sl_tensor_release(tensor);
    *tensor = converted;
    return SL_OK;
}

/* `dtype`, unless it is SL_NONE, is what the file must hold. The caller releases *out_tensor. */
static sl_code read_file(const source *s, sl_dtype dtype, sl_tensor *out_tensor, sl_status *st) {
    sl_loaded_note(s->path);
    if (s->format >= CSV)
        SL_TRY(sl_column_file_load(s->path, &s->dialect, s->name, s->columns,
                                   dtype     ? dtype
                                   : s->cast ? SL_F64
                                             : SL_STRING,
                                   out_tensor, st));
    else if (s->format == SAFETENSORS)
        SL_TRY(sl_safetensors_read(s->weights, s->key, out_tensor, st));
    else
        SL_TRY((s->format == NPY ? sl_npy_load : sl_lines_load)(s->path, out_tensor, st));
    if (dtype != SL_NONE && dtype != out_tensor->dtype)
        return sl_fail(st, SL_INVALID_INPUT, "%s holds %s, not %s; a cast node converts it",
                       s->path, sl_dtype_name(out_tensor->dtype), sl_dtype_name(dtype));
    if (s->trim) sl_lines_trim(out_tensor);
    if (s->trim && out_tensor->shape[0] == 0)
        return sl_fail(st, SL_INVALID_INPUT, "%s has no line with any text", s->path);
    return s->cast != SL_NONE && s->cast != out_tensor->dtype ? cast(s, out_tensor, st) : SL_OK;
}

/* NULL without memory. */
static const char *identify(sl_region *region, const source *s, sl_dtype dtype) {
    const sl_dialect *d = &s->dialect;
    const char *key = s->key ? s->key : s->format >= CSV && !s->columns.count ? s->name : "";
    sl_page page = {0};
    sl_page_print(&page, "%d %d %d %d %d %d %" PRId64 " %zu %s", s->format, s->trim, s->cast, dtype,
                  d->no_header, d->no_quotes, d->skip_lines, strlen(key), key);
    sl_page_json_text(&page, d->delimiter ? d->delimiter : "");
    sl_page_json_text(&page, d->decimal ? d->decimal : "");
    SL_EACH (column, s->columns) sl_page_json_text(&page, *column);
    const char *identity = page.failed ? NULL
                                       : sl_region_format(region, "%.*s %s", (int)page.bytes.count,
                                                          page.bytes.items, s->path);
    sl_free(page.bytes.items);
    return identity;
}

/* What is read twice in the same way is one constant, so rounds that share weights hold them once.
 */
static sl_value *from_file(sl_loader *loader, const char *name, const source *s, sl_dtype dtype) {
    sl_assembly *assembly = loader->assembly;
    const char *identity = identify(&assembly->region, s, dtype);
    sl_value *constant =
        identity ? sl_map_get(&assembly->constants, identity, strlen(identity)) : NULL;
    if (constant) return constant;
    sl_tensor tensor = {0};
    sl_status st;
    if (read_file(s, dtype, &tensor, &st) != SL_OK)
        sl_loader_report(loader, s->values[s->key ? KEY : FILE_KEY]->place, "%s", st.text);
    else if (!identity || !(constant = sl_graph_constant(loader->graph, name, &tensor)) ||
             !sl_map_put(&assembly->constants, identity, strlen(identity), constant))
        sl_loader_no_memory(loader);
    sl_tensor_release(&tensor);
    return constant;
}

sl_value *sl_read_constant(sl_loader *loader, const char *name, sl_yaml *map) {
    if (map->kind != SL_YAML_MAP) {
        sl_loader_expected(loader, map, "{file: PATH} or {value: ..., dtype: TYPE}");
        return NULL;
    }
    sl_yaml *values[KEY_COUNT];
    sl_read_keys(loader, map, "key", keys, KEY_COUNT, values);
    sl_dtype dtype = SL_NONE;
    bool typed = values[DTYPE] && sl_read_dtype(loader, values[DTYPE], &dtype);
    if (!values[FILE_KEY] == !values[VALUE]) {
        sl_loader_report(loader, map->place, "give either 'file' or 'value'");
        return NULL;
    }
    source s = {values, map->key ? map->key : name};
    if (values[FILE_KEY])
        return read_source(loader, map, &s) ? from_file(loader, name, &s, dtype) : NULL;
    for (int key = FORMAT; key < KEY_COUNT; key++)
        if (values[key] && values[key]->key)
            sl_loader_report(loader, sl_yaml_key_place(values[key]), "'%s' needs 'file'",
                             keys[key]);
    if (!sl_read_required(loader, map, values[DTYPE], keys[DTYPE]) || !typed) return NULL;
    return sl_read_literal(loader, name, values[VALUE], dtype);
}

void sl_load_constants(sl_loader *loader, sl_yaml *section) {
    SL_EACH_ITEM(entry, section) {
        sl_definition *constant = sl_loader_define(loader, "constant", entry);
        if (constant && sl_loader_allot(loader, constant, 1))
            constant->outputs[0].value =
                sl_read_constant(loader, sl_loader_qualify(loader, entry->key), entry);
    }
}
