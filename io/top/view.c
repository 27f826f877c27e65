#include "io/top/view.h"

#include "engine/alloc.h"

/* From these sizes up, a screen has the cores, blank rows between panels, taller charts, and two
 * columns. */
enum { CORES_ROWS = 20, AIRY_ROWS = 32, TALL_ROWS = 40, WIDE_CELLS = 160 };
enum { REPORTED_NODES = 10, REPORT_ROWS = 2000 };

/* A box of at most `rows` at the pen. */
static sl_pen box(const sl_pen *pen, int rows) {
    sl_pen inner = *pen;
    inner.bottom = SL_MIN(pen->bottom, pen->y + rows);
    return inner;
}

static void move_below(sl_pen *pen, const sl_pen *inner, int gap) {
    if (inner->y > pen->y) pen->y = SL_MIN(inner->y, inner->bottom) + gap;
}

typedef struct {
    int gap, chart_rows, verdict_rows, node_rows;
    bool two_columns;
} layout;

static void draw_details(sl_pen *pen, const sl_watch *watch, size_t index, layout form) {
    sl_watched pipeline = sl_pipeline_at(watch, index);
    sl_pen inner = box(pen, form.verdict_rows);
    sl_draw_verdict(&inner, watch, &pipeline);
    move_below(pen, &inner, form.gap);

    sl_pen beside = *pen;
    if (form.two_columns) {
        pen->right = pen->right * 11 / 20;
        beside.x = beside.left = pen->right + 3;
    }
    sl_draw_charts(pen, &pipeline, form.chart_rows);
    pen->y += form.gap;
    sl_draw_stages(pen, &pipeline);
    pen->y += form.gap;
    inner = box(form.two_columns ? &beside : pen, form.node_rows);
    sl_draw_nodes(&inner, &pipeline);
    move_below(pen, &inner, 0);
}

void sl_view_draw(const sl_watch *watch, size_t chosen, sl_canvas *canvas) {
    int height = canvas->height;
    size_t count = sl_pipeline_count(watch);
    layout form = {.gap = height >= AIRY_ROWS,
                   .chart_rows = height >= TALL_ROWS ? 2 : 1,
                   .verdict_rows = 6,
                   .node_rows = height,
                   .two_columns = canvas->width >= WIDE_CELLS};
    sl_pen pen = {canvas, 0, canvas->width, height};
    sl_draw_title(&pen, watch, count > 1 ? "↑↓ pipeline  q quit" : "q quit");
    sl_draw_trouble(&pen, watch);
    int stale_from = watch->trouble.code == SL_OK ? height : pen.y;
    if (count == 0) return;
    if (height >= CORES_ROWS) sl_draw_threads(&pen, watch);
    sl_draw_nats(&pen, watch);
    pen.y += form.gap;
    sl_pen list = box(&pen, 1 + SL_MAX(height / 4, 1));
    sl_draw_pipelines(&list, watch, chosen);
    move_below(&pen, &list, form.gap);
    draw_details(&pen, watch, chosen, form);
    sl_canvas_fade(canvas, stale_from);
}

/* The pipeline at `index` in detail or, for SIZE_MAX, the overview. */
static sl_code print_part(const sl_watch *watch, size_t index, int width, sl_status *st) {
    sl_canvas canvas;
    SL_TRY(sl_canvas_init(&canvas, width, REPORT_ROWS, st));
    sl_pen pen = {&canvas, 0, width, canvas.height};
    if (index == SIZE_MAX) {
        sl_draw_title(&pen, watch, "");
        sl_draw_threads(&pen, watch);
        sl_draw_nats(&pen, watch);
        sl_pen_return(&pen);
        sl_draw_pipelines(&pen, watch, SIZE_MAX);
    } else {
        sl_pen_return(&pen);
        draw_details(&pen, watch, index, (layout){1, 1, REPORT_ROWS, 1 + REPORTED_NODES});
    }
    sl_canvas_print(&canvas, stdout);
    sl_free(canvas.cells);
    return SL_OK;
}

sl_code sl_view_print(const sl_watch *watch, const size_t *chosen, int width, sl_status *st) {
    SL_TRY(print_part(watch, SIZE_MAX, width, st));
    for (size_t i = 0; i < sl_pipeline_count(watch); i++)
        if (!chosen || i == *chosen) SL_TRY(print_part(watch, i, width, st));
    return SL_OK;
}
