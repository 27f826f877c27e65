/* A pipeline's figures, each as a row: its name, its value now, its history and a note. */
#include <math.h>

#include "io/top/panels.h"

enum { NAME_CELLS = 11, VALUE_CELLS = 7, NOTE_CELLS = 33, LEAST_SAMPLES = 8, MOST_SAMPLES = 300 };

double sl_draw_sparkline(sl_pen *pen, int width, int rows, sl_style style, const json_t *column) {
    double peak = NAN;
    if (width <= 0) return peak;
    for (int age = 0; age < width; age++) peak = fmax(peak, sl_sample(column, (size_t)age));
    for (int age = width - 1; age >= 0; age--) {
        if ((size_t)age < json_array_size(column))
            sl_pen_pillar(pen, rows, style, peak > 0 ? sl_sample(column, (size_t)age) / peak : 0);
        else
            sl_pen_text(pen, SL_FAINT, "·");
    }
    pen->x += 2;
    return peak;
}

typedef struct {
    sl_pen *pen;
    const sl_watched *pipeline;
    int samples;
} charts;

/* Leaves the pen at the note, and returns the peak. */
static double draw_row(const charts *c, const char *name, sl_text value, const char *key, int rows,
                       sl_style style) {
    c->pen->y += rows - 1;
    sl_pen_left(c->pen, NAME_CELLS, SL_PLAIN, name);
    sl_pen_right(c->pen, VALUE_CELLS, SL_STRONG, value.text);
    return sl_draw_sparkline(c->pen, c->samples, rows, style, SL_AT(c->pipeline->history, key));
}

static void draw_count(const charts *c, const char *name, const char *key, int rows,
                       const char *remark) {
    sl_text value = sl_count_text(SL_NUMBER(c->pipeline->recent, key)), note = {""};
    double peak = draw_row(c, name, value, key, rows, SL_RATE);
    if (peak > 0) sl_text_append(&note, "peak %s%s", sl_count_text(peak).text, remark);
    if (sl_text_width(note.text) <= sl_pen_room(c->pen)) sl_pen_text(c->pen, SL_FAINT, note.text);
    sl_pen_return(c->pen);
}

static void draw_part(sl_pen *pen, sl_style style, const char *name, double us) {
    if (isnan(us) || sl_pen_room(pen) < sl_text_width(name) + VALUE_CELLS) return;
    sl_pen_text(pen, style, name);
    sl_pen_left(pen, VALUE_CELLS, SL_PLAIN, sl_time_text(us).text);
    pen->x--;
}

static void draw_latency(const charts *c, int percentile, int rows) {
    sl_text name = {""}, sum = {""}, waiting = {""}, computing = {""};
    sl_text_append(&name, "latency p%d", percentile);
    sl_text_append(&sum, "p%d_us", percentile);
    sl_text_append(&waiting, "p%d_waiting_us", percentile);
    sl_text_append(&computing, "p%d_computing_us", percentile);
    double waiting_us = SL_NUMBER(c->pipeline->recent, waiting.text);
    double computing_us = SL_NUMBER(c->pipeline->recent, computing.text);
    draw_row(c, name.text, sl_time_text(waiting_us + computing_us), sum.text, rows,
             waiting_us > computing_us ? SL_WAITING : SL_COMPUTING);
    draw_part(c->pen, SL_WAITING, "waiting ", waiting_us);
    draw_part(c->pen, SL_COMPUTING, "computing ", computing_us);
    sl_pen_return(c->pen);
}

/* The counts since the start, in red for a cause that occurs now. */
static void draw_errors(const charts *c) {
    const sl_watched *pipeline = c->pipeline;
    draw_row(c, "errors/s", sl_count_text(SL_NUMBER(pipeline->recent, "errors_per_s")),
             "all_errors_per_s", 1, SL_BAD);
    const char *code;
    json_t *count;
    json_object_foreach(pipeline->errors, code, count) {
        bool now = sl_sample(SL_AT(pipeline->history, "errors_per_s", code), 0) > 0;
        sl_text cause = {""};
        sl_text_append(&cause, "%s %.40s", sl_count_text(sl_number(count)).text, code);
        int width = sl_text_width(cause.text);
        if (width > sl_pen_room(c->pen)) sl_pen_return(c->pen);
        if (c->pen->x == c->pen->left) c->pen->x += NAME_CELLS + VALUE_CELLS + 4;
        sl_pen_left(c->pen, width, now ? SL_BAD : SL_FAINT, cause.text);
    }
    sl_pen_return(c->pen);
}

/* All that an older server tells. */
static void draw_totals(sl_pen *pen, const json_t *counts) {
    static const char *const keys[] = {"answered", "failed", "dropped"};
    for (size_t i = 0; i < SL_COUNT_OF(keys); i++) {
        sl_pen_left(pen, NAME_CELLS, SL_PLAIN, keys[i]);
        sl_pen_right(pen, VALUE_CELLS, SL_STRONG, sl_count_text(SL_NUMBER(counts, keys[i])).text);
        sl_pen_return(pen);
    }
}

void sl_draw_charts(sl_pen *pen, const sl_watched *pipeline, int rows) {
    if (!pipeline->recent) {
        draw_totals(pen, pipeline->counts);
        return;
    }
    int samples = sl_pen_room(pen) - NAME_CELLS - VALUE_CELLS - NOTE_CELLS - 6;
    charts c = {pen, pipeline, samples < LEAST_SAMPLES ? 0 : SL_MIN(samples, MOST_SAMPLES)};
    sl_text span = {""};
    sl_text_append(&span, " in the last %d s", c.samples);
    if (c.samples == 0) rows = 1;
    draw_count(&c, "requests/s", "requests_per_s", rows, span.text);
    draw_count(&c, "rows/s", "rows_per_s", rows, "");
    if (SL_NUMBER(pipeline->counts, "tokens") > 0)
        draw_count(&c, "tokens/s", "tokens_per_s", rows, "");
    draw_count(&c, "rows/batch", "batch_rows", 1, "");
    draw_latency(&c, 50, rows);
    draw_latency(&c, 99, rows);
    draw_errors(&c);
}
