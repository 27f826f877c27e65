#include "cli/progress.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "cli/logging.h"
#include "engine/log.h"
#include "engine/units.h"

enum { BAR_WIDTH = 24, USUAL_COLUMNS = 80 };
static const int64_t redraw_ns = 100000000;
static const char erase[] = "\r\33[K";

static bool shown;
static int64_t began_ns;
static _Atomic int64_t drawn_ns; /* 0 while it is not on the screen */

static void write_above(void *context, sl_log_level level, const char *message) {
    (void)context;
    char line[4096];
    sl_escape_controls(line, sizeof line, message);
    bool plain = level == SL_LOG_INFO;
    fprintf(stderr, "%ssluice: %s%s%s\n", erase, plain ? "" : sl_log_level_name(level),
            plain ? "" : ": ", line);
    drawn_ns = 0;
}

void sl_progress_begin(void) {
    const char *kind = getenv("TERM");
    shown = isatty(STDERR_FILENO) && sl_log_enabled(SL_LOG_INFO) && !sl_cli_logs_json() &&
            !(kind && strcmp(kind, "dumb") == 0);
    if (!shown) return;
    began_ns = sl_now_ns();
    sl_log_set_sink(write_above, NULL);
    fprintf(stderr, "%s0 rows", erase);
}

static void append_time(sl_text *line, double time) {
    int64_t seconds = (int64_t)SL_MIN(time + 0.5, 1e9);
    if (seconds >= 3600)
        sl_text_append(line, "%" PRId64 ":%02" PRId64, seconds / 3600, seconds / 60 % 60);
    else
        sl_text_append(line, "%" PRId64, seconds / 60);
    sl_text_append(line, ":%02" PRId64, seconds % 60);
}

/* A line that wraps could not be drawn over. */
static int room(void) {
    struct winsize size = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
    return (size.ws_col ? size.ws_col : USUAL_COLUMNS) - 1;
}

void sl_progress_show(int64_t rows, int64_t bad_rows, int64_t expected_rows) {
    if (!shown || rows == 0) return;
    int64_t now_ns = sl_now_ns();
    if (drawn_ns && now_ns - drawn_ns < redraw_ns) return;
    drawn_ns = now_ns;
    double seconds = (double)(now_ns - began_ns + 1) / 1e9;
    double share = (double)rows / (double)SL_MAX(expected_rows, rows);
    sl_text line = {""};
    if (expected_rows > 0) {
        char bar[BAR_WIDTH + 1] = {0};
        for (int i = 0; i < BAR_WIDTH; i++) bar[i] = i < (int)(BAR_WIDTH * share) ? '#' : '-';
        sl_text_append(&line, "[%s] %3d%%  ", bar, (int)(100 * share));
    }
    sl_text_append(&line, "%" PRId64 " row%s, ", rows, rows == 1 ? "" : "s");
    if (bad_rows > 0) sl_text_append(&line, "%" PRId64 " bad, ", bad_rows);
    sl_text_append(&line, "%.0f/s, ", (double)rows / seconds);
    append_time(&line, expected_rows > 0 ? seconds * (1 - share) / share : seconds);
    sl_text_append(&line, expected_rows > 0 ? " left" : " so far");
    fprintf(stderr, "\r%.*s\33[K", room(), line.text);
}

void sl_progress_end(void) {
    if (!shown) return;
    shown = false;
    sl_log_set_sink(NULL, NULL);
    fputs(erase, stderr);
}
