#include <string.h>
#include <strings.h>

#include "formats/data/lines.h"
#include "formats/data/npy.h"
#include "io/config/loader.h"

enum { FILE_KEY, VALUE, DTYPE, KEY_COUNT };
static const char *const keys[KEY_COUNT] = {"file", "value", "dtype"};

static const struct format {
    const char *extension;
    sl_code (*load)(const char *path, sl_tensor *out_tensor, sl_status *st);
} formats[] = {
    {".npy", sl_npy_load},
    {".txt", sl_lines_load},
};

static const struct format *find_format(sl_loader *loader, const sl_yaml *file) {
    const char *dot = strrchr(file->text, '.'), *extensions[SL_COUNT_OF(formats)];
    for (size_t i = 0; i < SL_COUNT_OF(formats); i++) {
        extensions[i] = formats[i].extension;
        if (dot && strcasecmp(dot, extensions[i]) == 0) return &formats[i];
    }
    sl_loader_unknown(loader, file->place, "file type", dot ? dot : file->text, extensions,
                      SL_COUNT_OF(formats));
    return NULL;
}

/* `dtype`, unless it is SL_NONE, is what the file must hold. */
static sl_value *from_file(sl_loader *loader, const char *name, sl_yaml *file, sl_dtype dtype) {
    const char *path = sl_read_path(loader, file);
    const struct format *format = path ? find_format(loader, file) : NULL;
    if (!format) return NULL;
    sl_tensor tensor;
    sl_status st;
    if (format->load(path, &tensor, &st) != SL_OK) {
        sl_loader_report(loader, file->place, "%s", st.text);
        return NULL;
    }
    sl_value *constant = NULL;
    if (dtype != SL_NONE && dtype != tensor.dtype)
        sl_loader_report(loader, file->place, "%s holds %s, not %s; a cast node converts it", path,
                         sl_dtype_name(tensor.dtype), sl_dtype_name(dtype));
    else if (!(constant = sl_graph_constant(loader->graph, name, &tensor)))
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
    if (values[FILE_KEY]) return from_file(loader, name, values[FILE_KEY], dtype);
    if (!sl_read_required(loader, map, values[DTYPE], keys[DTYPE]) || !typed) return NULL;
    return sl_read_literal(loader, name, values[VALUE], dtype);
}

void sl_load_constants(sl_loader *loader, sl_yaml *section) {
    SL_EACH_ITEM(entry, section) {
        sl_definition *constant = sl_loader_define(loader, "constant", entry);
        if (constant && sl_loader_allot(loader, constant, 1))
            constant->outputs[0].value = sl_read_constant(loader, entry->key, entry);
    }
}
