/* The report for people. */
#include <string.h>

#include "api/report.h"
#include "api/report_tuning.h"
#include "engine/log.h"

enum { MOST_ORIGINALS_SHOWN = 12 };

typedef struct {
    char text[512];
} line_text;

static line_text escaped(const char *text) {
    line_text out;
    sl_escape_controls(out.text, sizeof out.text, text);
    return out;
}

static line_text field(const json_t *object, const char *key) {
    return escaped(sl_report_text(object, key));
}

static sl_text size_field(const json_t *object, const char *key) {
    return sl_size_text(sl_report_number(object, key));
}

static void write_terminals(const json_t *list, const char *kind, FILE *out) {
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *terminal = json_array_get(list, i);
        fprintf(out, "  %-7s%s: %s %s\n", kind, field(terminal, "name").text,
                field(terminal, "dtype").text, field(terminal, "shape").text);
    }
}

static void write_names(const json_t *names, FILE *out) {
    size_t count = json_array_size(names);
    for (size_t i = 0; i < SL_MIN(count, MOST_ORIGINALS_SHOWN); i++) {
        const char *name = json_string_value(json_array_get(names, i)), *last = strrchr(name, '/');
        fprintf(out, "%s %s", i ? "," : "", escaped(last ? last + 1 : name).text);
    }
    if (count > MOST_ORIGINALS_SHOWN) fprintf(out, " and %zu more", count - MOST_ORIGINALS_SHOWN);
}

static const char *view_note(const json_t *node) {
    const char *view = sl_report_text(node, "view");
    return !*view ? "" : strcmp(view, "strided") == 0 ? ", a view" : ", a view if contiguous";
}

static void write_node(const json_t *node, FILE *out) {
    const json_t *fused = json_object_get(node, "fused");
    const json_t *result = json_array_get(json_object_get(node, "outputs"), 0);
    const char *precision = sl_report_text(node, "precision");
    fprintf(out, "    %-16s %s -> %s%s", field(node, "op").text, field(node, "name").text,
            field(result, "shape").text, view_note(node));
    if (strcmp(precision, "f32") != 0) fprintf(out, ", in %s", precision);
    fprintf(out, "\n");
    if (*sl_report_text(node, "declined"))
        fprintf(out, "    %-16s   stays on the CPU: %s\n", "", field(node, "declined").text);
    if (json_array_size(fused) == 0) return;
    fprintf(out, "    %-16s   %s replaced", "", field(node, "rule").text);
    write_names(fused, out);
    fprintf(out, "\n");
}

static void write_fusions(const json_t *fusions, FILE *out) {
    if (json_array_size(fusions)) fprintf(out, "\nfused:\n");
    for (size_t i = 0; i < json_array_size(fusions); i++) {
        const json_t *fusion = json_array_get(fusions, i);
        line_text into = field(fusion, "into");
        fprintf(out, "  %s:", field(fusion, "rule").text);
        write_names(json_object_get(fusion, "nodes"), out);
        fprintf(out, " -> %s\n", into.text[0] ? into.text : "no new node");
    }
}

static void write_self_check(const json_t *check, FILE *out) {
    const char *left_out = sl_report_text(check, "left_out");
    if (!json_is_true(json_object_get(check, "ran")))
        fprintf(out, "self-check: not run, since fusion is off, no probe suits the inputs, or a "
                     "device is too inexact\n");
    else if (*left_out)
        fprintf(out, "self-check: failed, so this plan is without %s\n", left_out);
    else
        fprintf(out, "self-check: passed; the plan answers a probe as the unfused graph does\n");
}

static void write_batching(const json_t *stage, FILE *out) {
    const json_t *batch = json_object_get(stage, "batch");
    const char *kind = sl_report_text(stage, "kind");
    if (strcmp(kind, "by_part") == 0) {
        fprintf(out, "  takes one request's rows at a time, and may change their number\n");
        return;
    }
    if (strcmp(kind, "scan") == 0)
        fprintf(out, "  steps through each stream row by row, feeding its state back\n");
    const char *rows = sl_report_text(batch, "rows");
    line_text reason = field(batch, "tied_by");
    if (strcmp(rows, "tied") == 0) {
        fprintf(out, "  each request runs whole and alone: ");
        fprintf(out,
                reason.text[0] ? "node '%s' ties its rows together\n"
                               : "the inputs have no axis of rows\n",
                reason.text);
        return;
    }
    fprintf(out, "  batches of up to %lld rows", sl_report_number(batch, "max_rows"));
    if (sl_report_number(batch, "max_tokens"))
        fprintf(out, " and %lld tokens", sl_report_number(batch, "max_tokens"));
    if (sl_report_number(batch, "wait_us"))
        fprintf(out, ", waiting up to %lld us", sl_report_number(batch, "wait_us"));
    if (sl_report_number(batch, "typical_arena_bytes"))
        fprintf(out, "; a full one has an arena of about %s",
                size_field(batch, "typical_arena_bytes").text);
    fprintf(out, "\n");
    if (reason.text[0])
        fprintf(out, "  only requests of one length share a batch: padding may show at node '%s'\n",
                reason.text);
}

static sl_text numbers_field(const json_t *object, const char *key) {
    const json_t *list = json_object_get(object, key);
    sl_cores numbers = {0};
    for (size_t i = 0; i < json_array_size(list); i++)
        sl_cores_add(&numbers, (int)json_integer_value(json_array_get(list, i)));
    return sl_cores_text(&numbers);
}

static void write_placement(const json_t *stage, bool numa, FILE *out) {
    const char *placed = sl_report_text(stage, "placed");
    if (strcmp(placed, "named") == 0)
        fprintf(out, "  keeps to its group's cores");
    else
        fprintf(out, "  until its load is measured, a share of %.2f cores%s",
                json_real_value(json_object_get(stage, "share")),
                strcmp(placed, "anywhere") == 0 ? ", so it runs on any" : "");
    if (numa && json_array_size(json_object_get(stage, "numa_nodes")))
        fprintf(out, "; weights on NUMA node %s", numbers_field(stage, "numa_nodes").text);
    fprintf(out, "\n");
}

static void write_stage(const json_t *stage, bool numa, FILE *out) {
    const json_t *queue = json_object_get(stage, "queue"), *nodes = json_object_get(stage, "nodes");
    fprintf(out, "\nstage %s: %s, cores %s, replicas %lld, queue %lld (%s when full)\n",
            field(stage, "name").text, field(stage, "device").text,
            numbers_field(stage, "cores").text, sl_report_number(stage, "replicas"),
            sl_report_number(queue, "capacity"), field(queue, "when_full").text);
    write_placement(stage, numa, out);
    write_batching(stage, out);
    for (size_t i = 0; i < json_array_size(nodes); i++) write_node(json_array_get(nodes, i), out);
}

void sl_report_write_text(const json_t *report, FILE *out) {
    const json_t *stages = json_object_get(report, "stages"),
                 *misses = json_object_get(report, "near_misses");
    const json_t *memory = json_object_get(report, "memory");
    fprintf(out, "pipeline %s\n", field(report, "name").text);
    write_terminals(json_object_get(report, "inputs"), "input", out);
    write_terminals(json_object_get(report, "outputs"), "output", out);
    for (size_t i = 0; i < json_array_size(stages); i++)
        write_stage(json_array_get(stages, i), sl_report_number(report, "numa_nodes") > 1, out);
    write_fusions(json_object_get(report, "fusions"), out);
    if (json_array_size(misses)) fprintf(out, "\nnot fused:\n");
    for (size_t i = 0; i < json_array_size(misses); i++) {
        const json_t *miss = json_array_get(misses, i);
        fprintf(out, "  %s at %s: %s\n", field(miss, "rule").text, field(miss, "node").text,
                field(miss, "reason").text);
    }
    sl_report_write_tuning(report, out);
    fprintf(out, "\n");
    write_self_check(json_object_get(report, "self_check"), out);
    fprintf(out, "workers: %lld, %s, with %s kernels\n", sl_report_number(report, "workers"),
            json_is_true(json_object_get(report, "pinned")) ? "pinned"
                                                            : "not pinned under the CPU quota",
            field(report, "kernels").text);
    fprintf(out,
            "memory: %s of constants; at most %s more: %s for each running batch, %s for admitted "
            "requests and as much for sockets\n",
            size_field(memory, "constant_bytes").text, size_field(memory, "working_bytes").text,
            size_field(memory, "batch_bytes").text, size_field(memory, "queue_bytes").text);
}
