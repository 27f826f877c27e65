/* Asks a server for its reports once a second, through restarts and reloads. All of it runs on the
 * loop's thread. */
#pragma once

#include "io/top/source.h"

typedef struct {
    /* Set before sl_watch_init. It is called after each answer or failure. */
    void (*changed)(void *context);
    void *context;

    /* The latest that the server said, in any shape; NULL for what it has not. */
    json_t *stats, *plans, *history;
    sl_status trouble; /* SL_OK while those are current */
    sl_source *source;

    uv_timer_t timer; /* until the next question, or until the open one is given up */
    enum { SL_ASKED_HISTORY, SL_ASKED_STATS, SL_ASKED_PLANS } asked;
    double since_s; /* where the history continues; 0 to begin it anew */
    bool plans_current;
    bool has_token;
} sl_watch;

/* On a zeroed one. Borrows its arguments. Even after a failure, end it with sl_watch_deinit and
 * keep its memory until the loop has run again. */
sl_code sl_watch_init(sl_watch *watch, uv_loop_t *loop, const char *address, const char *token,
                      sl_status *st);
void sl_watch_deinit(sl_watch *watch);
