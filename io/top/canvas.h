/* A grid of character cells. Whatever is written to it stays text, and inside its bounds. */
#pragma once

#include <stdio.h>

#include "engine/status.h"

typedef enum {
    SL_PLAIN,
    SL_STRONG,
    SL_FAINT,
    SL_HEAD,
    SL_ACCENT,
    SL_RATE,
    SL_WAITING,
    SL_COMPUTING,
    SL_GOOD,
    SL_LIMITING,
    SL_BAD,
    SL_ALARM,
} sl_style;

/* A zeroed one is blank. */
typedef struct {
    char text[14]; /* a character with its marks */
    uint8_t style;
    bool wide; /* it covers the next cell too */
} sl_cell;

typedef struct {
    int width, height;
    sl_cell *cells;
} sl_canvas;

/* A blank one; sl_free(canvas.cells) ends it. */
sl_code sl_canvas_init(sl_canvas *canvas, int width, int height, sl_status *st);
/* Makes the rows from `top` down faint. */
void sl_canvas_fade(sl_canvas *canvas, int top);
/* Prints it without styles, down to its last text. Here and below, a locale that is not UTF-8 gets
 * ASCII. */
void sl_canvas_print(const sl_canvas *canvas, FILE *out);
/* Sends a terminal the rows that differ from `shown`, which may be zeroed. Respects NO_COLOR. */
void sl_canvas_paint(const sl_canvas *canvas, const sl_canvas *shown, FILE *out);

/* Where the next text goes, in a box that ends before `right` and `bottom`. */
typedef struct {
    sl_canvas *canvas;
    int left, right, bottom;
    int x, y;
} sl_pen;

static inline int sl_pen_room(const sl_pen *pen) { return pen->right - pen->x; }
static inline void sl_pen_return(sl_pen *pen) {
    pen->x = pen->left;
    pen->y++;
}

/* Puts '?' for each character that is not printable, as all below do. */
void sl_text_mend(char *text);
int sl_text_width(const char *text); /* in cells */
void sl_pen_text(sl_pen *pen, sl_style style, const char *text);
void sl_pen_repeat(sl_pen *pen, sl_style style, const char *text, int count);
/* Text in `width` cells and a gap of two. One that is too long loses its middle. */
void sl_pen_left(sl_pen *pen, int width, sl_style style, const char *text);
void sl_pen_right(sl_pen *pen, int width, sl_style style, const char *text);
/* Continues on new lines, breaking at spaces. */
void sl_pen_wrap(sl_pen *pen, sl_style style, const char *text);
/* A bar filled to `share`, from 0 to 1, and a gap of one. */
void sl_pen_bar(sl_pen *pen, int width, sl_style style, double share);
/* One cell across, rising from the pen's row through `rows` of them. */
void sl_pen_pillar(sl_pen *pen, int rows, sl_style style, double share);
