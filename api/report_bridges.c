/* The table of bridges. Operators that every back end treats alike share a row. */
#include <string.h>

#include "api/report.h"
#include "api/report_devices.h"
#include "engine/alloc.h"
#include "formats/data/page.h"

static sl_text label_of(const json_t *bridge) {
    const bool fused = json_is_true(json_object_get(bridge, "internal"));
    const bool packed = json_is_true(json_object_get(bridge, "packed"));
    sl_text label = {""};
    sl_text_append(&label, fused ? "*%s*%s" : "`%s`%s", sl_report_text(bridge, "op"),
                   packed ? " (packed)" : "");
    return label;
}

static const json_t *bridge_of(const json_t *backend, const char *label) {
    const json_t *bridge;
    size_t i;
    json_array_foreach(json_object_get(backend, "bridges"), i, bridge) {
        if (strcmp(label_of(bridge).text, label) == 0) return bridge;
    }
    return NULL;
}

/* float32 as f32, and so on. */
static void add_types(sl_page *cells, const json_t *types) {
    for (size_t i = 0; i < json_array_size(types); i++) {
        const char *name = json_string_value(json_array_get(types, i));
        const char *bits = strpbrk(name, "123456789");
        sl_page_print(cells, " %.*s%s", bits ? 1 + (name[0] == 'b') : 0, name, bits ? bits : name);
    }
}

static void add_cell(sl_page *cells, const json_t *bridge) {
    const json_t *ids = json_object_get(bridge, "ids");
    if (!bridge) sl_page_word(cells, " no");
    add_types(cells, json_object_get(bridge, "types"));
    if (json_array_size(ids)) sl_page_word(cells, "; ids");
    add_types(cells, ids);
    if (*sl_report_text(bridge, "limits"))
        sl_page_print(cells, "; %s", sl_report_text(bridge, "limits"));
    sl_page_word(cells, " |");
}

/* `rows` maps the text of a row's cells to the set of its operators' labels. */
static bool enter(json_t *rows, const json_t *backends, const char *label) {
    sl_page cells = {0};
    for (size_t i = 0; i < json_array_size(backends); i++)
        add_cell(&cells, bridge_of(json_array_get(backends, i), label));
    sl_page_add(&cells, "", 1);
    if (!cells.failed && !json_object_get(rows, cells.bytes.items))
        json_object_set_new(rows, cells.bytes.items, json_object());
    json_t *labels = cells.failed ? NULL : json_object_get(rows, cells.bytes.items);
    sl_free(cells.bytes.items);
    return json_object_set_new(labels, label, json_true()) == 0;
}

static void write_table(const json_t *backends, json_t *rows, FILE *out) {
    fprintf(out, "| Operators |");
    for (size_t i = 0; i < json_array_size(backends); i++)
        fprintf(out, " %s |", sl_report_text(json_array_get(backends, i), "name"));
    fprintf(out, "\n|---|");
    for (size_t i = 0; i < json_array_size(backends); i++) fprintf(out, "---|");
    const char *cells, *label;
    json_t *labels, *unused;
    json_object_foreach(rows, cells, labels) {
        const char *before = "\n| ";
        json_object_foreach(labels, label, unused) {
            fprintf(out, "%s%s", before, label);
            before = ", ";
        }
        fprintf(out, " |%s", cells);
    }
    fprintf(out, "\n");
}

bool sl_report_write_bridges(const json_t *report, FILE *out) {
    const json_t *backends = json_object_get(report, "backends");
    json_t *rows = json_object();
    bool entered = true;
    for (size_t i = 0; i < json_array_size(backends); i++) {
        const json_t *bridges = json_object_get(json_array_get(backends, i), "bridges");
        for (size_t b = 0; entered && b < json_array_size(bridges); b++)
            entered = enter(rows, backends, label_of(json_array_get(bridges, b)).text);
    }
    if (entered) write_table(backends, rows, out);
    json_decref(rows);
    return entered;
}
