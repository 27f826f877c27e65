/* The tables of pipelines, stages and nodes. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "engine/alloc.h"
#include "engine/array.h"
#include "formats/json.h"
#include "io/top/panels.h"

enum { LEAST_NAME = 10, LONGEST_BAR = 20, LEAST_SAMPLES = 8, MOST_SAMPLES = 60 };

static int clamp(int value, int least, int most) { return SL_MAX(SL_MIN(value, most), least); }

static int widen(int width, const char *text) {
    int needed = sl_text_width(text);
    return SL_MAX(width, needed);
}

/* The rows of a table that fit below its head, with one of them kept in sight. */
typedef struct {
    int first, end;
    sl_text title;
} window;

static window fit_rows(const sl_pen *pen, const char *title, size_t count, size_t in_sight) {
    int rows = clamp(pen->bottom - pen->y - 1, 0, (int)count);
    int first = in_sight < count ? clamp((int)in_sight - rows / 2, 0, (int)count - rows) : 0;
    window shown = {first, first + rows, {""}};
    sl_text_append(&shown.title, (size_t)rows < count ? "%s %d/%zu" : "%s", title, rows, count);
    return shown;
}

/* Underlines the row, and leaves the pen at the second column. */
static void begin_head(sl_pen *pen, const window *shown, int name_cells) {
    sl_pen_repeat(pen, SL_HEAD, " ", sl_pen_room(pen));
    pen->x = pen->left + 2;
    sl_pen_left(pen, name_cells, SL_HEAD, shown->title.text);
}

static void draw_limit(sl_pen *pen, int width, const sl_watched *pipeline) {
    const char *kind = sl_json_text(SL_AT(pipeline->recent, "bottleneck"), "kind", "–");
    int stage = sl_limiting_stage(pipeline);
    if (stage >= 0)
        sl_pen_left(pen, width, SL_LIMITING,
                    sl_json_text(json_array_get(pipeline->stages, (size_t)stage), "name", "?"));
    else if (strcmp(kind, "loop") == 0)
        sl_pen_left(pen, width, SL_LIMITING, "the loop");
    else if (strcmp(kind, "headroom") == 0)
        sl_pen_left(pen, width, SL_GOOD, "keeps up");
    else
        sl_pen_left(pen, width, SL_FAINT, strcmp(kind, "idle") == 0 ? "no traffic" : kind);
}

enum { RATE_CELLS = 7, LIMIT_CELLS = 10, PIPELINE_CELLS = 4 * (RATE_CELLS + 2) + LIMIT_CELLS + 4 };

static void draw_pipeline(sl_pen *pen, const sl_watched *pipeline, int name_cells, bool chosen) {
    const json_t *recent = pipeline->recent;
    sl_style style = chosen ? SL_STRONG : SL_PLAIN;
    double errors = SL_NUMBER(recent, "errors_per_s");
    double p99_us = SL_NUMBER(recent, "p99_waiting_us") + SL_NUMBER(recent, "p99_computing_us");
    sl_pen_text(pen, SL_ACCENT, chosen ? "▸ " : "  ");
    sl_pen_left(pen, name_cells, chosen ? SL_ACCENT : SL_PLAIN, pipeline->name);
    sl_pen_right(pen, RATE_CELLS, style, sl_count_text(SL_NUMBER(recent, "requests_per_s")).text);
    sl_pen_right(pen, RATE_CELLS, style, sl_count_text(SL_NUMBER(recent, "rows_per_s")).text);
    sl_pen_right(pen, RATE_CELLS, style, sl_time_text(p99_us).text);
    sl_pen_right(pen, RATE_CELLS, errors > 0 ? SL_BAD : SL_FAINT, sl_count_text(errors).text);
    draw_limit(pen, LIMIT_CELLS, pipeline);
    if (sl_pen_room(pen) >= LEAST_SAMPLES)
        sl_draw_sparkline(pen, SL_MIN(sl_pen_room(pen), MOST_SAMPLES), 1, SL_RATE,
                          SL_AT(pipeline->history, "requests_per_s"));
    sl_pen_return(pen);
}

void sl_draw_pipelines(sl_pen *pen, const sl_watch *watch, size_t chosen) {
    static const char *const heads[] = {"REQ/S", "ROWS/S", "P99", "ERR/S"};
    window shown = fit_rows(pen, "PIPELINE", sl_pipeline_count(watch), chosen);
    int name_cells = widen(0, shown.title.text);
    const char *name;
    json_t *counts;
    json_object_foreach(SL_AT(watch->stats, "pipelines"), name, counts) name_cells =
        widen(name_cells, name);
    name_cells = clamp(name_cells, LEAST_NAME, sl_pen_room(pen) - PIPELINE_CELLS);
    begin_head(pen, &shown, name_cells);
    for (size_t i = 0; i < SL_COUNT_OF(heads); i++)
        sl_pen_right(pen, RATE_CELLS, SL_HEAD, heads[i]);
    sl_pen_text(pen, SL_HEAD, "BOTTLENECK");
    sl_pen_return(pen);
    for (int i = shown.first; i < shown.end; i++) {
        sl_watched pipeline = sl_pipeline_at(watch, (size_t)i);
        draw_pipeline(pen, &pipeline, name_cells, (size_t)i == chosen);
    }
}

static sl_text cores_text(const json_t *stage) {
    sl_cores cores = {0};
    const json_t *numbers = SL_AT(stage, "cores");
    for (size_t i = 0; i < json_array_size(numbers); i++) {
        double number = sl_number(json_array_get(numbers, i));
        if (number < SL_MAX_CORES) sl_cores_add(&cores, (int)number);
    }
    return sl_cores_count(&cores) ? sl_cores_text(&cores) : (sl_text){"any"};
}

static const char *device_text(const json_t *stage) {
    return sl_json_flag(stage, "replaced", false) ? "cpu (stand-in)"
                                                  : sl_json_text(stage, "device", "cpu");
}

typedef struct {
    int name, device, cores, bar;
} stage_columns;

/* All but those four columns: gaps, the use, the ring's count and the mark. */
enum { RING_CELLS = 9, STAGE_CELLS = 2 + 3 * 2 + 7 + 1 + RING_CELLS + 2 + 12 };

static stage_columns fit_stages(const sl_pen *pen, const json_t *stages, const char *title) {
    stage_columns cells = {widen(LEAST_NAME, title), 6, 5};
    for (size_t i = 0; i < json_array_size(stages); i++) {
        const json_t *stage = json_array_get(stages, i);
        cells.name = widen(cells.name, sl_json_text(stage, "name", ""));
        cells.device = SL_MIN(widen(cells.device, device_text(stage)), 14);
        cells.cores = SL_MIN(widen(cells.cores, cores_text(stage).text), 12);
    }
    int room = sl_pen_room(pen) - STAGE_CELLS - cells.device - cells.cores;
    cells.name = clamp(cells.name, LEAST_NAME, room - 10);
    cells.bar = clamp((room - cells.name) / 2, 3, LONGEST_BAR);
    return cells;
}

static void draw_stage(sl_pen *pen, const sl_watched *pipeline, int index, stage_columns cells) {
    const json_t *stage = json_array_get(pipeline->stages, (size_t)index);
    double use = SL_NUMBER(json_array_get(SL_AT(pipeline->recent, "stages"), (size_t)index), "use");
    double waiting = SL_NUMBER(stage, "waiting"), capacity = SL_NUMBER(stage, "capacity");
    bool limits = index == sl_limiting_stage(pipeline);
    sl_style style = limits ? SL_LIMITING : SL_PLAIN;
    sl_text ring = {""};
    if (waiting + capacity >= 0) sl_text_append(&ring, "%.0f/%.0f", waiting, capacity);
    sl_pen_text(pen, style, limits ? "▸ " : "  ");
    sl_pen_left(pen, cells.name, style, sl_json_text(stage, "name", "?"));
    sl_pen_left(pen, cells.device, SL_PLAIN, device_text(stage));
    sl_pen_left(pen, cells.cores, SL_PLAIN, cores_text(stage).text);
    sl_pen_bar(pen, cells.bar, limits ? SL_LIMITING : SL_GOOD, use);
    sl_pen_right(pen, 4, style, sl_percent_text(use).text);
    sl_pen_bar(pen, cells.bar, SL_WAITING, capacity > 0 ? waiting / capacity : 0);
    sl_pen_left(pen, widen(RING_CELLS, ring.text), SL_PLAIN, ring.text);
    if (limits) sl_pen_text(pen, style, "◂ bottleneck");
    sl_pen_return(pen);
}

void sl_draw_stages(sl_pen *pen, const sl_watched *pipeline) {
    window shown = fit_rows(pen, "STAGE", json_array_size(pipeline->stages),
                            (size_t)sl_limiting_stage(pipeline));
    if (shown.first == shown.end) return;
    stage_columns cells = fit_stages(pen, pipeline->stages, shown.title.text);
    begin_head(pen, &shown, cells.name);
    sl_pen_left(pen, cells.device, SL_HEAD, "DEVICE");
    sl_pen_left(pen, cells.cores, SL_HEAD, "CORES");
    sl_pen_left(pen, cells.bar + 5, SL_HEAD, "USE");
    sl_pen_text(pen, SL_HEAD, "RING");
    sl_pen_return(pen);
    for (int i = shown.first; i < shown.end; i++) draw_stage(pen, pipeline, i, cells);
}

typedef struct {
    const json_t *node;
    double us, row_us;
} timed_node;

typedef SL_ARRAY(timed_node) timed_nodes;

static int slowest_first(const void *a, const void *b) {
    double first = ((const timed_node *)a)->us, second = ((const timed_node *)b)->us;
    return (first < second) - (first > second);
}

/* Adds those that have taken any time, and returns its sum. */
static double list_nodes(const sl_watched *pipeline, timed_nodes *list) {
    double total_us = 0;
    for (size_t s = 0; s < json_array_size(pipeline->stages); s++) {
        const json_t *stage = json_array_get(pipeline->stages, s);
        const json_t *nodes = SL_AT(json_array_get(SL_AT(pipeline->plan, "stages"), s), "nodes");
        double rows = SL_NUMBER(stage, "node_rows");
        for (size_t i = 0; i < json_array_size(nodes); i++) {
            double us = sl_number(json_array_get(SL_AT(stage, "node_us"), i));
            timed_node timed = {json_array_get(nodes, i), us, rows > 0 ? us / rows : NAN};
            if (us > 0 && sl_array_push(list, timed)) total_us += us;
        }
    }
    if (list->count) qsort(list->items, list->count, sizeof *list->items, slowest_first);
    return total_us;
}

typedef struct {
    int name, op, bar;
} node_columns;

/* All but those three columns: gaps, the count of fused nodes, the time and the share. */
enum { NODE_CELLS = 2 + 2 * 2 + 7 + 9 + 5 };

static node_columns fit_nodes(const sl_pen *pen, const timed_node nodes[], const window *shown) {
    node_columns cells = {widen(LEAST_NAME, shown->title.text), 6};
    for (int i = 0; i < shown->end; i++) {
        cells.name = widen(cells.name, sl_json_text(nodes[i].node, "name", ""));
        cells.op = SL_MIN(widen(cells.op, sl_json_text(nodes[i].node, "op", "")), 16);
    }
    int room = sl_pen_room(pen) - NODE_CELLS - cells.op;
    cells.name = clamp(cells.name, LEAST_NAME, room - 8);
    cells.bar = clamp(room - cells.name, 0, LONGEST_BAR);
    return cells;
}

/* Repeated layers differ in a number, so a long path first loses the parts before one. */
static void draw_path(sl_pen *pen, int width, const char *path) {
    const char *rest = path;
    while (strnlen(rest, (size_t)width + 1) + (rest > path) > (size_t)width &&
           rest[strcspn(rest, "/0123456789")] == '/')
        rest = strchr(rest, '/') + 1;
    if (rest > path) sl_pen_text(pen, SL_PLAIN, "…");
    sl_pen_left(pen, width - (rest > path), SL_PLAIN, rest);
}

static void draw_node(sl_pen *pen, const timed_node *timed, node_columns cells, double slowest_us,
                      double total_us) {
    size_t fused = json_array_size(SL_AT(timed->node, "fused"));
    pen->x += 2;
    draw_path(pen, cells.name, sl_json_text(timed->node, "name", "?"));
    sl_pen_left(pen, cells.op, SL_PLAIN, sl_json_text(timed->node, "op", "?"));
    sl_pen_right(pen, 5, SL_PLAIN, sl_count_text(fused > 1 ? (double)fused : NAN).text);
    sl_pen_right(pen, 7, SL_PLAIN, sl_time_text(timed->row_us).text);
    sl_pen_bar(pen, cells.bar, SL_COMPUTING, timed->us / slowest_us);
    sl_pen_right(pen, 4, SL_PLAIN, sl_percent_text(timed->us / total_us).text);
    sl_pen_return(pen);
}

void sl_draw_nodes(sl_pen *pen, const sl_watched *pipeline) {
    timed_nodes list = {0};
    double total_us = list_nodes(pipeline, &list);
    window shown = fit_rows(pen, "NODE", list.count, 0);
    if (list.items && shown.end > 0) {
        node_columns cells = fit_nodes(pen, list.items, &shown);
        begin_head(pen, &shown, cells.name);
        sl_pen_left(pen, cells.op, SL_HEAD, "OP");
        sl_pen_text(pen, SL_HEAD, "FUSED  PER ROW  SHARE");
        sl_pen_return(pen);
        for (int i = 0; i < shown.end; i++)
            draw_node(pen, &list.items[i], cells, list.items[0].us, total_us);
    }
    sl_free(list.items);
}
