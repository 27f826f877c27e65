/* The terminal at standard output, as a full screen. It is given back as it was found: at the end,
 * while the process is suspended, and before a signal kills it. A process has at most one, and uses
 * it on the loop's thread. */
#pragma once

#include <uv.h>

#include "io/top/canvas.h"

typedef enum { SL_KEY_QUIT, SL_KEY_NEXT, SL_KEY_PREVIOUS, SL_KEY_REDRAW } sl_key;

typedef struct {
    /* Set before sl_terminal_init. Ctrl-C, a resize and a resumption count as keys. */
    void (*pressed)(void *context, sl_key key);
    void *context;

    sl_canvas shown;
    uv_signal_t signals[4];
    uv_tty_t keys;
    bool reads_keys;
    enum { SL_TYPING, SL_AFTER_ESCAPE, SL_IN_SEQUENCE } reading;
    char typed[64];
} sl_terminal;

/* On a zeroed one, whose memory must last until the loop has run after sl_terminal_deinit. */
void sl_terminal_init(sl_terminal *terminal, uv_loop_t *loop);
void sl_terminal_deinit(sl_terminal *terminal);

/* Leaves them as they are if standard output is no terminal, or does not know its size. */
void sl_terminal_size(int *width, int *height);
/* Takes over the canvas. */
void sl_terminal_show(sl_terminal *terminal, sl_canvas canvas);
