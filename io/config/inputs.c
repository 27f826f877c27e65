#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "io/config/loader.h"

enum { DTYPE, SHAPE, OPTIONAL, ROWS, PCM, SAMPLE_RATE, KEY_COUNT };
static const char *const keys[KEY_COUNT] = {"dtype", "shape", "optional",
                                            "rows",  "pcm",   "sample_rate"};

bool sl_config_is_symbol(const char *text) {
    if (!*text || isdigit((unsigned char)*text)) return false;
    for (const unsigned char *c = (const unsigned char *)text; *c; c++)
        if (!isalnum(*c) && *c != '_' && *c < 0x80) return false;
    return true;
}

static const char *symbol_of(const sl_yaml *size) {
    return size->kind == SL_YAML_SCALAR && sl_config_is_symbol(size->text) ? size->text : NULL;
}

static bool has_rows(const sl_yaml *entry) {
    const sl_yaml *rows = sl_yaml_find(entry, keys[ROWS]);
    bool flag;
    return !rows || rows->kind != SL_YAML_SCALAR || !sl_parse_bool(rows->text, &flag) || flag;
}

/* A name that stands first in any shape means the rows wherever else it stands. */
static bool find_row_names(sl_loader *loader, const sl_yaml *section, sl_map *out_names) {
    SL_EACH_ITEM(entry, section) {
        const sl_yaml *shape = sl_yaml_find(entry, keys[SHAPE]);
        const char *name = shape && shape->count > 0 ? symbol_of(&shape->items[0]) : NULL;
        if (name && has_rows(entry) && !sl_map_put(out_names, name, strlen(name), entry))
            return sl_loader_no_memory(loader);
    }
    return true;
}

static bool read_size(sl_loader *loader, const sl_yaml *size, const sl_map *row_names,
                      sl_dim *out) {
    if (size->kind == SL_YAML_SCALAR && isdigit((unsigned char)*size->text))
        return sl_read_integer(loader, size, 0, INT64_C(1) << 40, out);
    const char *name = symbol_of(size);
    if (!name)
        return sl_loader_expected(loader, size, "a size, or a name such as rows if it varies");
    if (!sl_read_name(loader, size->place, name)) return false;
    sl_graph *graph = loader->graph;
    bool rows = sl_map_get(row_names, name, strlen(name));
    *out = rows ? graph->rows : sl_dim_named(graph->symbols, name);
    return !sl_symbols_failed(graph->symbols) || sl_loader_no_memory(loader);
}

static bool read_shape(sl_loader *loader, const sl_yaml *shape, const sl_map *row_names,
                       sl_tensor *type) {
    if (shape->kind == SL_YAML_SCALAR && strcmp(shape->text, "any") == 0) {
        type->rank = SL_UNKNOWN_RANK;
        return true;
    }
    if (shape->kind != SL_YAML_LIST)
        return sl_loader_expected(loader, shape, "a list such as [rows, 128], or any");
    if (shape->count > SL_MAX_RANK)
        return sl_loader_fail(loader, shape->place, "the shape has %zu axes; the limit is %d",
                              shape->count, SL_MAX_RANK);
    type->rank = (int)shape->count;
    bool sound = true;
    for (int axis = 0; axis < type->rank; axis++)
        sound &= read_size(loader, &shape->items[axis], row_names, &type->shape[axis]);
    return sound;
}

/* A name in the declared shape fits any size, but the same one wherever it stands. */
static bool shape_fits(sl_loader *loader, const sl_yaml *shape, const sl_tensor *declared,
                       const sl_tensor *given, sl_map *sizes) {
    if (declared->rank == SL_UNKNOWN_RANK || given->rank == SL_UNKNOWN_RANK) return true;
    bool fits = declared->rank == given->rank;
    for (int axis = 0; fits && axis < given->rank; axis++) {
        const char *name = symbol_of(&shape->items[axis]);
        const sl_dim *wanted =
            name ? sl_map_get(sizes, name, strlen(name)) : &declared->shape[axis];
        if (wanted)
            fits = !sl_dim_differ(loader->graph->symbols, *wanted, given->shape[axis]);
        else if (!sl_map_put(sizes, name, strlen(name), (void *)&given->shape[axis]))
            sl_loader_no_memory(loader);
    }
    return fits;
}

/* An inlined file's input is the value that its node gives it. */
static void bind_input(sl_loader *loader, sl_definition *input, const sl_tensor *type,
                       sl_map *sizes) {
    const sl_yaml *entry = input->entry;
    const sl_map *given = loader->inlined->inputs;
    sl_value *value = given ? sl_map_get(given, entry->key, strlen(entry->key)) : NULL;
    input->absent = given && !value;
    if (!value) return;
    const sl_symbols *symbols = loader->graph->symbols;
    if (value->tensor.dtype == type->dtype &&
        shape_fits(loader, sl_yaml_find(entry, keys[SHAPE]), type, &value->tensor, sizes))
        input->outputs[0].value = value;
    else
        sl_loader_report(loader, sl_yaml_key_place(entry), "it is given %s %s; expected %s %s",
                         sl_dtype_name(value->tensor.dtype),
                         sl_shape_text(symbols, &value->tensor).text, sl_dtype_name(type->dtype),
                         sl_shape_text(symbols, type).text);
}

/* Where an inlined file reads the pipeline's input itself, that input needs its rate. */
static void pass_rate_out(sl_loader *loader, const sl_value *value, const sl_yaml *stated,
                          int64_t rate) {
    SL_EACH (input, loader->graph->inputs) {
        if (input->value != value) continue;
        if (input->sample_rate && input->sample_rate != rate)
            sl_loader_report(loader, stated->place,
                             "it needs %" PRId64 " Hz, but is given '%s' at %" PRId64 " Hz", rate,
                             input->name, input->sample_rate);
        else
            input->sample_rate = rate;
    }
}

static void load_input(sl_loader *loader, sl_yaml *entry, const sl_map *row_names, sl_map *sizes) {
    sl_definition *input = sl_loader_define(loader, "input", entry);
    if (!input || !sl_loader_allot(loader, input, 1)) return;
    sl_yaml *values[KEY_COUNT];
    sl_read_keys(loader, entry, "key", keys, KEY_COUNT, values);
    sl_tensor type = {0};
    bool sound = sl_read_required(loader, entry, values[DTYPE], keys[DTYPE]) &&
                 sl_read_dtype(loader, values[DTYPE], &type.dtype);
    sound &= sl_read_required(loader, entry, values[SHAPE], keys[SHAPE]) &&
             read_shape(loader, values[SHAPE], row_names, &type);
    bool optional = false;
    sound &= !values[OPTIONAL] || sl_read_bool(loader, values[OPTIONAL], &optional);
    bool rows = true;
    sound &= !values[ROWS] || sl_read_bool(loader, values[ROWS], &rows);
    if (sound && !rows && type.rank > 0 && type.shape[0] == loader->graph->rows)
        sound = sl_loader_fail(loader, values[ROWS]->place,
                               "its first size has a name that means the rows; choose another");
    bool pcm = false;
    sound &= !values[PCM] || sl_read_bool(loader, values[PCM], &pcm);
    if (sound && pcm && type.dtype != SL_F32)
        sound = sl_loader_fail(loader, values[PCM]->place, "'pcm' needs the dtype float32");
    int64_t rate = 0;
    sound &=
        !values[SAMPLE_RATE] || sl_read_integer(loader, values[SAMPLE_RATE], 1, INT32_MAX, &rate);
    if (!sound) return;
    input->optional = optional;
    if (loader->inlined) {
        bind_input(loader, input, &type, sizes);
        if (rate) pass_rate_out(loader, input->outputs[0].value, values[SAMPLE_RATE], rate);
        return;
    }
    input->outputs[0].value = sl_graph_input(loader->graph, entry->key, &type, optional);
    if (!input->outputs[0].value) {
        sl_loader_no_memory(loader);
        return;
    }
    sl_terminal *added = &loader->graph->inputs.items[loader->graph->inputs.count - 1];
    added->pcm = pcm;
    added->sample_rate = rate;
}

void sl_load_inputs(sl_loader *loader, sl_yaml *section) {
    sl_map row_names = {0}, sizes = {0};
    if (find_row_names(loader, section, &row_names))
        SL_EACH_ITEM(entry, section) load_input(loader, entry, &row_names, &sizes);
    sl_map_deinit(&sizes);
    sl_map_deinit(&row_names);
}
