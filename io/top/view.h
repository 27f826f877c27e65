/* What a watch has seen, laid out as a screen or a report. */
#pragma once

#include "io/top/panels.h"

/* Fills a blank canvas, with the pipeline at `chosen` in detail. */
void sl_view_draw(const sl_watch *watch, size_t chosen, sl_canvas *canvas);
/* Prints to standard output, with one pipeline in detail, or all for NULL. */
sl_code sl_view_print(const sl_watch *watch, const size_t *chosen, int width, sl_status *st);
