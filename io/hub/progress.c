#include "io/hub/progress.h"

#include <stdio.h>
#include <unistd.h>

#include "engine/log.h"
#include "engine/units.h"

enum { BAR_WIDTH = 24 };
static const int64_t redraw_ns = 100000000, line_ns = 5000000000;

static void show(sl_hub_progress *progress, int64_t done_bytes) {
    progress->shown_ns = sl_now_ns();
    double share = progress->total_bytes ? (double)done_bytes / (double)progress->total_bytes : 1;
    int percent = (int)(100 * share);
    sl_text total = sl_size_text(progress->total_bytes);
    if (!progress->terminal) {
        sl_log(SL_LOG_INFO, "downloading %s: %d%% of %s", progress->name, percent, total.text);
        return;
    }
    char bar[BAR_WIDTH + 1] = {0};
    for (int i = 0; i < BAR_WIDTH; i++) bar[i] = i < (int)(BAR_WIDTH * share) ? '#' : '-';
    fprintf(stderr, "\r%-28.28s [%s] %3d%% of %s", progress->name, bar, percent, total.text);
}

sl_hub_progress sl_hub_progress_begin(const char *name, int64_t total_bytes) {
    sl_hub_progress progress = {name, total_bytes, sl_now_ns(), isatty(STDERR_FILENO)};
    if (progress.terminal)
        show(&progress, 0);
    else
        sl_log(SL_LOG_INFO, "downloading %s (%s)", name, sl_size_text(total_bytes).text);
    return progress;
}

void sl_hub_progress_update(sl_hub_progress *progress, int64_t done_bytes) {
    int64_t pause_ns = progress->terminal ? redraw_ns : line_ns;
    if (progress->name && sl_now_ns() - progress->shown_ns >= pause_ns) show(progress, done_bytes);
}

void sl_hub_progress_end(sl_hub_progress *progress, int64_t done_bytes) {
    if (!progress->terminal) return;
    show(progress, done_bytes);
    fputc('\n', stderr);
}
