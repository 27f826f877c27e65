/* The report as a Graphviz graph. A node is known by its first output's name. */
#include "api/report.h"

static void write_escaped(const char *text, FILE *out) {
    for (; *text; text++) {
        if (*text == '"' || *text == '\\') fputc('\\', out);
        if (*text == '&')
            fputs("&amp;", out);
        else
            fputc((unsigned char)*text < ' ' ? ' ' : *text, out);
    }
}

/* Writes the template, with each % replaced by the next text. */
static void write_line(FILE *out, const char *template, const char *const texts[]) {
    for (; *template; template ++) {
        if (*template == '%')
            write_escaped(*texts++, out);
        else
            fputc(*template, out);
    }
}
#define WRITE(out, template, ...) write_line(out, template, (const char *const[]){__VA_ARGS__})

static const char *id_of(const json_t *node) {
    return sl_report_text(json_array_get(json_object_get(node, "outputs"), 0), "value");
}

static void write_node(const json_t *node, json_t *makers, FILE *out) {
    const json_t *fused = json_object_get(node, "fused"),
                 *outputs = json_object_get(node, "outputs");
    WRITE(out, "    \"%\" [label=\"%\\n%", id_of(node), sl_report_text(node, "name"),
          sl_report_text(node, "op"));
    if (*sl_report_text(node, "view")) WRITE(out, "\\nview: %", sl_report_text(node, "view"));
    if (*sl_report_text(node, "declined"))
        WRITE(out, "\\nstays on the CPU: %", sl_report_text(node, "declined"));
    if (json_array_size(fused)) WRITE(out, "\\n%:", sl_report_text(node, "rule"));
    for (size_t i = 0; i < json_array_size(fused); i++)
        WRITE(out, "\\n%", json_string_value(json_array_get(fused, i)));
    fputs(json_array_size(fused) ? "\", style=filled, fillcolor=lightblue];\n" : "\"];\n", out);
    for (size_t i = 0; i < json_array_size(outputs); i++)
        json_object_set_new(makers, sl_report_text(json_array_get(outputs, i), "value"),
                            json_string(id_of(node)));
}

static const char *maker_of(const json_t *makers, const char *value) {
    const char *maker = sl_report_text(makers, value);
    return *maker ? maker : value;
}

static void write_edges(const json_t *node, const json_t *makers, const json_t *misses, FILE *out) {
    const json_t *inputs = json_object_get(node, "inputs");
    for (size_t i = 0; i < json_array_size(inputs); i++)
        WRITE(out, "  \"%\" -> \"%\";\n",
              maker_of(makers, json_string_value(json_array_get(inputs, i))), id_of(node));
    const json_t *own = json_object_get(misses, sl_report_text(node, "name"));
    if (!own) return;
    WRITE(out, "  \"%\" [color=red, xlabel=\"", id_of(node));
    for (size_t i = 0; i < json_array_size(own); i++)
        WRITE(out, "no %: %\\n", sl_report_text(json_array_get(own, i), "rule"),
              sl_report_text(json_array_get(own, i), "reason"));
    fputs("\"];\n", out);
}

static json_t *misses_by_node(const json_t *list) {
    json_t *by_node = json_object();
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *node = sl_report_text(json_array_get(list, i), "node");
        if (!json_object_get(by_node, node)) json_object_set_new(by_node, node, json_array());
        json_array_append(json_object_get(by_node, node), json_array_get(list, i));
    }
    return by_node;
}

/* The fusions that made a node are in its label. The others have a note each. */
static void write_vanished(const json_t *fusions, FILE *out) {
    for (size_t i = 0; i < json_array_size(fusions); i++) {
        const json_t *fusion = json_array_get(fusions, i),
                     *nodes = json_object_get(fusion, "nodes");
        if (!json_is_null(json_object_get(fusion, "into"))) continue;
        fprintf(out, "  \"fusion %zu\" [shape=note, style=dashed, label=\"", i);
        WRITE(out, "%:", sl_report_text(fusion, "rule"));
        for (size_t n = 0; n < json_array_size(nodes); n++)
            WRITE(out, "\\n%", json_string_value(json_array_get(nodes, n)));
        fputs("\"];\n", out);
    }
}

void sl_report_write_dot(const json_t *report, FILE *out) {
    const json_t *stages = json_object_get(report, "stages");
    const json_t *inputs = json_object_get(report, "inputs"),
                 *outputs = json_object_get(report, "outputs");
    json_t *makers = json_object(),
           *misses = misses_by_node(json_object_get(report, "near_misses"));
    WRITE(out, "digraph \"%\" {\n  node [shape=box];\n", sl_report_text(report, "name"));
    for (size_t i = 0; i < json_array_size(inputs); i++)
        WRITE(out, "  \"%\" [shape=ellipse];\n",
              sl_report_text(json_array_get(inputs, i), "value"));
    for (size_t s = 0; s < json_array_size(stages); s++) {
        const json_t *stage = json_array_get(stages, s), *nodes = json_object_get(stage, "nodes");
        fprintf(out, "  subgraph cluster_%zu {\n", s);
        WRITE(out, "    label=\"% on %\";\n", sl_report_text(stage, "name"),
              sl_report_text(stage, "device"));
        for (size_t i = 0; i < json_array_size(nodes); i++)
            write_node(json_array_get(nodes, i), makers, out);
        fputs("  }\n", out);
        for (size_t i = 0; i < json_array_size(nodes); i++)
            write_edges(json_array_get(nodes, i), makers, misses, out);
    }
    for (size_t i = 0; i < json_array_size(outputs); i++) {
        const char *name = sl_report_text(json_array_get(outputs, i), "name");
        const char *maker = maker_of(makers, sl_report_text(json_array_get(outputs, i), "value"));
        WRITE(out, "  \"output %\" [shape=ellipse, label=\"%\"];\n  \"%\" -> \"output %\";\n", name,
              name, maker, name);
    }
    write_vanished(json_object_get(report, "fusions"), out);
    fputs("}\n", out);
    json_decref(makers);
    json_decref(misses);
}
