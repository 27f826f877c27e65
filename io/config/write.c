/* Prints pipeline files. */
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <yaml.h>

#include "engine/alloc.h"
#include "io/config/loader.h"
#include "io/config/variables.h"
#include "nodes/registry.h"

/* After its first failure, a writer does nothing. */
typedef struct {
    yaml_emitter_t emitter;
    yaml_event_t event;
    sl_region region;
    sl_characters escaped;
    const char *pooling; /* the command line's, which `model` nodes get as their own */
    sl_status st;
} writer;

static void emit(writer *w, int initialised) {
    if (initialised && w->st.code != SL_OK) yaml_event_delete(&w->event);
    if (w->st.code != SL_OK) return;
    if (!initialised)
        sl_status_set(&w->st, SL_INVALID_INPUT, "a name or path is not UTF-8, or memory ran out");
    else if (!yaml_emitter_emit(&w->emitter, &w->event))
        sl_status_set(&w->st, SL_IO, "%s",
                      w->emitter.problem ? w->emitter.problem : "out of memory");
}

/* NULL stands for text that there was no memory for. */
static void scalar(writer *w, const char *text, bool quoted) {
    yaml_scalar_style_t style = quoted ? YAML_DOUBLE_QUOTED_SCALAR_STYLE : YAML_ANY_SCALAR_STYLE;
    emit(w, text && yaml_scalar_event_initialize(&w->event, NULL, NULL, (yaml_char_t *)text, -1, 1,
                                                 1, style));
}

static void key(writer *w, const char *text) { scalar(w, text, strcmp(text, "<<") == 0); }

static void text_value(writer *w, const char *text, bool quoted) {
    sl_status st;
    bool escaped = text && sl_variables_escape(text, &w->escaped, &st) == SL_OK;
    scalar(w, escaped ? w->escaped.items : NULL, quoted || (text && sl_yaml_spells_null(text)));
}

static void pair(writer *w, const char *name, const char *text) {
    key(w, name);
    text_value(w, text, false);
}

static void begin_map(writer *w, bool flow) {
    emit(w, yaml_mapping_start_event_initialize(
                &w->event, NULL, NULL, 1, flow ? YAML_FLOW_MAPPING_STYLE : YAML_ANY_MAPPING_STYLE));
}

static void begin_list(writer *w, bool flow) {
    emit(w,
         yaml_sequence_start_event_initialize(
             &w->event, NULL, NULL, 1, flow ? YAML_FLOW_SEQUENCE_STYLE : YAML_ANY_SEQUENCE_STYLE));
}

static void end_map(writer *w) { emit(w, yaml_mapping_end_event_initialize(&w->event)); }
static void end_list(writer *w) { emit(w, yaml_sequence_end_event_initialize(&w->event)); }

/* Links in the last part stay, since the hub's files are links whose targets have no neighbours. */
static const char *absolute(writer *w, const char *path) {
    if (sl_config_is_anchored(path)) return path;
    const char *slash = strrchr(path, '/'), *last = slash ? slash + 1 : path;
    const char *folder = sl_region_format(&w->region, "./%.*s", (int)(last - path), path);
    char resolved[PATH_MAX];
    if (!folder) return NULL;
    if (realpath(folder, resolved))
        return sl_region_format(&w->region, "%s%s%s", resolved, resolved[1] ? "/" : "", last);
    if (w->st.code == SL_OK) sl_status_set(&w->st, SL_IO, "%s: %s", path, strerror(errno));
    return NULL;
}

static void begin_file(writer *w, const char *name, FILE *out) {
    *w = (writer){0};
    if (!yaml_emitter_initialize(&w->emitter)) sl_status_set(&w->st, SL_NO_MEMORY, "out of memory");
    yaml_emitter_set_output_file(&w->emitter, out);
    yaml_emitter_set_unicode(&w->emitter, 1);
    yaml_emitter_set_width(&w->emitter, -1);
    emit(w, yaml_stream_start_event_initialize(&w->event, YAML_UTF8_ENCODING));
    emit(w, yaml_document_start_event_initialize(&w->event, NULL, NULL, NULL, 1));
    begin_map(w, false);
    pair(w, "version", "1");
    pair(w, "name", name);
}

static sl_code end_file(writer *w, sl_problems *problems) {
    end_map(w);
    emit(w, yaml_document_end_event_initialize(&w->event, 1));
    emit(w, yaml_stream_end_event_initialize(&w->event));
    yaml_emitter_delete(&w->emitter);
    sl_region_deinit(&w->region);
    sl_free(w->escaped.items);
    if (w->st.code != SL_OK)
        sl_problem(problems, (sl_place){0}, "cannot print the pipeline file: %s", w->st.text);
    return w->st.code;
}

static bool lacks_pooling(const sl_yaml *map) {
    const sl_yaml *op = sl_yaml_find(map, "op"), *path = sl_yaml_find(map, "path");
    return op && path && path->path && strcmp(op->text, "model") == 0 &&
           !sl_yaml_find(map, "pooling");
}

static void tree(writer *w, const sl_yaml *value) {
    if (value->key) key(w, value->key);
    bool is_map = value->kind == SL_YAML_MAP;
    if (value->kind == SL_YAML_NULL) {
        scalar(w, "null", false);
    } else if (value->kind == SL_YAML_SCALAR) {
        text_value(w, value->path ? absolute(w, value->path) : value->text, value->quoted);
    } else {
        (is_map ? begin_map : begin_list)(w, value->flow);
        SL_EACH_ITEM(item, value) tree(w, item);
        if (w->pooling && lacks_pooling(value)) pair(w, "pooling", w->pooling);
        (is_map ? end_map : end_list)(w);
    }
}

sl_code sl_config_write(const char *path, const sl_config_settings *settings, FILE *out,
                        sl_problems *problems) {
    sl_loader loader;
    sl_code code = SL_INVALID_INPUT;
    if (sl_loader_init(&loader, path, settings, problems)) {
        writer w;
        begin_file(&w, loader.graph->name, out);
        w.pooling = settings->model.pooling;
        SL_EACH_ITEM(entry, loader.root) {
            if (strcmp(entry->key, "version") != 0 && strcmp(entry->key, "name") != 0 &&
                strcmp(entry->key, "parameters") != 0)
                tree(&w, entry);
        }
        code = end_file(&w, problems);
    }
    sl_loader_deinit(&loader);
    return code;
}

/* ONNX allows any text as a symbol. The rest are numbered by where they first stand. */
static void size(writer *w, const sl_graph *graph, const sl_dim *dim, sl_map *numbered) {
    sl_text text = sl_dim_text(graph->symbols, *dim);
    if (sl_dim_known(graph->symbols, *dim) || sl_config_is_symbol(text.text)) {
        text_value(w, text.text, false);
        return;
    }
    char *name = sl_map_get(numbered, dim, sizeof *dim);
    if (!name) name = sl_region_format(&w->region, "_size%zu", numbered->count + 1);
    text_value(w, name && sl_map_put(numbered, dim, sizeof *dim, name) ? name : NULL, false);
}

static void inputs(writer *w, const sl_graph *graph) {
    sl_map numbered = {0};
    key(w, "inputs");
    begin_map(w, false);
    SL_EACH (input, graph->inputs) {
        const sl_tensor *type = &input->value->tensor;
        key(w, input->name);
        begin_map(w, true);
        pair(w, "dtype", sl_dtype_name(type->dtype));
        if (type->rank == SL_UNKNOWN_RANK) {
            pair(w, "shape", "any");
        } else {
            key(w, "shape");
            begin_list(w, true);
            for (int axis = 0; axis < type->rank; axis++)
                size(w, graph, &type->shape[axis], &numbered);
            end_list(w);
        }
        if (type->rank > 0 && type->shape[0] != graph->rows &&
            !sl_dim_known(graph->symbols, type->shape[0]))
            pair(w, "rows", "false");
        if (input->optional) pair(w, "optional", "true");
        end_map(w);
    }
    end_map(w);
    sl_map_deinit(&numbered);
}

/* "model", with more underscores after it than any input's name has. */
static const char *unused_name(writer *w, const sl_graph *graph) {
    static const char stem[] = "model";
    size_t length = strlen(stem);
    SL_EACH (input, graph->inputs) {
        if (strncmp(input->name, stem, strlen(stem)) != 0) continue;
        size_t shared = strlen(stem) + strspn(input->name + strlen(stem), "_");
        if (!input->name[shared] || input->name[shared] == '.') length = SL_MAX(length, shared + 1);
    }
    char *name = sl_region_alloc(&w->region, length + 1, 1);
    if (name) memcpy(memset(name, '_', length), stem, sizeof stem - 1);
    return name;
}

static void pooling(writer *w, const sl_graph *graph) {
    const sl_op *pool = sl_op_named("pool");
    SL_EACH_NODE (node, graph) {
        for (int i = 0; node->op == pool && pool->attributes[i].name; i++)
            if (strcmp(pool->attributes[i].name, "mode") == 0)
                pair(w, "pooling", pool->attributes[i].choices[node->attr[i].integer]);
    }
}

static void wrapper_node(writer *w, const sl_graph *graph, const char *op, const char *path) {
    begin_map(w, false);
    pair(w, "op", op);
    pair(w, "path", absolute(w, path));
    pooling(w, graph);
    key(w, "inputs");
    begin_list(w, true);
    SL_EACH (input, graph->inputs) text_value(w, input->name, false);
    end_list(w);
    end_map(w);
}

sl_code sl_config_write_wrapper(const sl_graph *graph, const char *op, const char *path, FILE *out,
                                sl_problems *problems) {
    writer w;
    begin_file(&w, graph->name, out);
    inputs(&w, graph);
    const char *node = unused_name(&w, graph);
    key(&w, "nodes");
    begin_map(&w, false);
    scalar(&w, node, false);
    wrapper_node(&w, graph, op, path);
    end_map(&w);
    key(&w, "outputs");
    begin_map(&w, false);
    SL_EACH (output, graph->outputs) {
        if (node) pair(&w, output->name, sl_region_format(&w.region, "%s.%s", node, output->name));
    }
    end_map(&w);
    return end_file(&w, problems);
}
