/* The parts of the view. Each starts at the pen, takes the rows that it needs as far as the pen's
 * box allows, and leaves the pen on the row below. */
#pragma once

#include "io/top/canvas.h"
#include "io/top/figures.h"
#include "io/top/watch.h"

/* What the reports hold of one pipeline; each part may be NULL. */
typedef struct {
    const char *name;
    json_t *counts, *errors, *stages, *recent, *history, *plan;
} sl_watched;

size_t sl_pipeline_count(const sl_watch *watch);
/* It lasts until the watch next changes. */
sl_watched sl_pipeline_at(const sl_watch *watch, size_t index);
/* The stage that holds it back, or -1. */
int sl_limiting_stage(const sl_watched *pipeline);

void sl_draw_title(sl_pen *pen, const sl_watch *watch, const char *keys);
void sl_draw_trouble(sl_pen *pen, const sl_watch *watch);
void sl_draw_threads(sl_pen *pen, const sl_watch *watch);
void sl_draw_nats(sl_pen *pen, const sl_watch *watch); /* if it is a worker there */
/* Its name, its bottleneck and what fusion bought. */
void sl_draw_verdict(sl_pen *pen, const sl_watch *watch, const sl_watched *pipeline);

/* The latest samples, one to a cell and scaled to their peak, which it returns; and a gap of two.
 */
double sl_draw_sparkline(sl_pen *pen, int width, int rows, sl_style style, const json_t *column);
/* The main charts are `rows` high. */
void sl_draw_charts(sl_pen *pen, const sl_watched *pipeline, int rows);

/* Marks the one at `chosen`, if there is one. */
void sl_draw_pipelines(sl_pen *pen, const sl_watch *watch, size_t chosen);
void sl_draw_stages(sl_pen *pen, const sl_watched *pipeline);
void sl_draw_nodes(sl_pen *pen, const sl_watched *pipeline);
