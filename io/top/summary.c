/* The panels that speak in words, and those of the whole server. */
#include <math.h>
#include <string.h>

#include "formats/json.h"
#include "io/top/panels.h"

enum {
    MEMORY_SAMPLES = 20,
    USE_SAMPLES = 3,
    LEAST_BAR = 5,
    LONGEST_BAR = 20,
    KEYS_FROM_CELLS = 60
};

static sl_text uptime_text(double uptime_s) {
    sl_text out = {""};
    if (isnan(uptime_s)) return out;
    long long s = (long long)uptime_s, minutes = s / 60, hours = minutes / 60;
    if (hours >= 24)
        sl_text_append(&out, "up %lldd %lldh", hours / 24, hours % 24);
    else
        sl_text_append(&out, "up %lld:%02lld:%02lld", hours, minutes % 60, s % 60);
    return out;
}

/* Whole or not at all. */
static void put_item(sl_pen *pen, sl_style style, const char *text) {
    int width = sl_text_width(text);
    if (width <= sl_pen_room(pen)) sl_pen_left(pen, width, style, text);
}

void sl_draw_title(sl_pen *pen, const sl_watch *watch, const char *keys) {
    const json_t *process = SL_AT(watch->stats, "process");
    sl_text memory = {"memory "};
    sl_text_append(&memory, "%s", sl_bytes_text(SL_NUMBER(process, "resident_bytes")).text);
    sl_pen line = *pen;
    if (sl_pen_room(pen) < KEYS_FROM_CELLS) keys = "";
    line.right -= sl_text_width(keys) + 1;
    put_item(&line, SL_ACCENT, "sluice");
    const char *label = watch->source->label.text;
    int label_cells = sl_text_width(label);
    sl_pen_left(&line, SL_MIN(label_cells, line.right / 2), SL_PLAIN, label);
    if (process && watch->trouble.code == SL_OK) {
        put_item(&line, SL_PLAIN, memory.text);
        if (sl_pen_room(&line) > 2 * MEMORY_SAMPLES && watch->history)
            sl_draw_sparkline(&line, MEMORY_SAMPLES, 1, SL_RATE,
                              SL_AT(watch->history, "resident_bytes"));
        put_item(&line, SL_FAINT, uptime_text(SL_NUMBER(process, "uptime_s")).text);
    }
    pen->x = line.right + 1;
    sl_pen_text(pen, SL_FAINT, keys);
    sl_pen_return(pen);
}

void sl_draw_trouble(sl_pen *pen, const sl_watch *watch) {
    if (watch->trouble.code == SL_OK) {
        if (!watch->stats) sl_pen_text(pen, SL_FAINT, "Connecting…");
        return;
    }
    const char *state = watch->stats ? " SERVER LOST " : " NO SERVER ";
    sl_pen_text(pen, SL_ALARM, watch->trouble.code == SL_UNAUTHENTICATED ? " NO ACCESS " : state);
    pen->x++;
    sl_pen_wrap(pen, SL_STRONG, watch->trouble.text);
    pen->x++;
    sl_pen_wrap(pen, SL_FAINT, "(still trying)");
    sl_pen_return(pen);
}

/* Over as many seconds as the other figures. */
static double recent_use(const json_t *thread) {
    const json_t *column = SL_AT(thread, "use");
    size_t count = SL_MIN(json_array_size(column), USE_SAMPLES);
    double sum = 0;
    for (size_t age = 0; age < count; age++) sum += sl_sample(column, age);
    return count ? sum / (double)count : NAN;
}

static sl_style use_style(double use) { return use >= 0.9 ? SL_LIMITING : SL_GOOD; }

static void draw_thread(sl_pen *pen, const json_t *thread, int bar) {
    double use = recent_use(thread);
    sl_pen_text(pen, SL_FAINT, sl_json_text(thread, "name", "?"));
    pen->x++;
    sl_pen_bar(pen, bar, use_style(use), use);
    sl_pen_left(pen, 4, SL_PLAIN, sl_percent_text(use).text);
}

/* A cell for each core, and then the loop, which comes last. */
static void draw_many_threads(sl_pen *pen, const json_t *threads) {
    size_t cores = json_array_size(threads) - 1;
    double sum = 0;
    sl_pen_text(pen, SL_FAINT, "cores ");
    for (size_t i = 0; i < cores; i++) {
        double use = recent_use(json_array_get(threads, i));
        if (sl_pen_room(pen) <= 0) sl_pen_return(pen);
        sl_pen_pillar(pen, 1, use_style(use), use);
        sum += use;
    }
    pen->x++;
    if (sl_pen_room(pen) < 16 + LEAST_BAR) sl_pen_return(pen);
    sl_pen_left(pen, 4, SL_PLAIN, sl_percent_text(sum / (double)SL_MAX(cores, 1)).text);
    draw_thread(pen, json_array_get(threads, cores), LEAST_BAR);
}

void sl_draw_threads(sl_pen *pen, const sl_watch *watch) {
    const json_t *threads = SL_AT(watch->history, "threads");
    int count = (int)json_array_size(threads), room = sl_pen_room(pen);
    if (count == 0) return;
    for (int i = 0; i < count && room > 0; i++)
        room -= sl_text_width(sl_json_text(json_array_get(threads, (size_t)i), "name", "?")) + 8;
    if (room / count < LEAST_BAR)
        draw_many_threads(pen, threads);
    else
        for (int i = 0; i < count; i++)
            draw_thread(pen, json_array_get(threads, (size_t)i), SL_MIN(room / count, LONGEST_BAR));
    sl_pen_return(pen);
}

void sl_draw_nats(sl_pen *pen, const sl_watch *watch) {
    static const char *const counts[][2] = {
        {"requests", "requests"},
        {"jobs_done", "jobs done"},
        {"jobs_failed", "failed"},
        {"jobs_held", "held"},
        {"jobs_redelivered", "redelivered"},
        {"messages_lost", "messages lost"},
    };
    const json_t *nats = SL_AT(watch->stats, "nats");
    if (!nats) return;
    const bool connected = SL_NUMBER(nats, "connected") > 0;
    put_item(pen, connected ? SL_GOOD : SL_LIMITING, connected ? "NATS" : "NATS not connected");
    for (size_t i = 0; i < SL_COUNT_OF(counts); i++) {
        sl_text item = sl_count_text(SL_NUMBER(nats, counts[i][0]));
        sl_text_append(&item, " %s", counts[i][1]);
        put_item(pen, SL_PLAIN, item.text);
    }
    sl_pen_return(pen);
}

static void draw_bottleneck(sl_pen *pen, const sl_watched *pipeline) {
    const json_t *bottleneck = SL_AT(pipeline->recent, "bottleneck");
    const char *kind = sl_json_text(bottleneck, "kind", "idle");
    sl_style style = strcmp(kind, "idle") == 0       ? SL_STRONG
                     : strcmp(kind, "headroom") == 0 ? SL_GOOD
                                                     : SL_LIMITING;
    sl_pen_wrap(pen, style,
                sl_json_text(bottleneck, "sentence",
                             "This server reports no rates; a newer version of Sluice does."));
    sl_pen_return(pen);
}

static void draw_gain(sl_pen *pen, const char *twin, double row_us, double twin_row_us) {
    double gain = twin_row_us / row_us;
    sl_text ratio = {""}, times = {""};
    if (!(gain > 0 && isfinite(gain))) {
        sl_pen_wrap(pen, SL_FAINT, " The gain shows under load on both this and ");
        sl_pen_wrap(pen, SL_FAINT, twin);
        return;
    }
    sl_text_append(&ratio, " %.2f× as fast as ", gain);
    sl_text_append(&times, ": %s a row, not %s", sl_time_text(row_us).text,
                   sl_time_text(twin_row_us).text);
    sl_pen_wrap(pen, SL_STRONG, ratio.text);
    sl_pen_wrap(pen, SL_STRONG, twin);
    sl_pen_wrap(pen, SL_PLAIN, times.text);
}

static void draw_fusion(sl_pen *pen, const sl_watch *watch, const sl_watched *pipeline) {
    double written = SL_NUMBER(pipeline->plan, "written_nodes");
    double planned = SL_NUMBER(pipeline->plan, "planned_nodes");
    if (isnan(written + planned)) return;
    sl_text counts = {""};
    sl_text_append(&counts, "Fusion: %s node%s as %s.", sl_count_text(written).text,
                   written == 1 ? " runs" : "s run", sl_count_text(planned).text);
    sl_pen_wrap(pen, SL_PLAIN, counts.text);
    const char *twin = sl_json_text(pipeline->plan, "unfused_twin", NULL);
    if (twin)
        draw_gain(pen, twin, SL_NUMBER(pipeline->recent, "row_us"),
                  SL_NUMBER(watch->stats, "recent", twin, "row_us"));
    sl_pen_return(pen);
}

void sl_draw_verdict(sl_pen *pen, const sl_watch *watch, const sl_watched *pipeline) {
    sl_pen_text(pen, SL_FAINT, "── ");
    sl_pen_left(pen, sl_text_width(pipeline->name), SL_ACCENT, pipeline->name);
    pen->x--;
    sl_pen_repeat(pen, SL_FAINT, "─", sl_pen_room(pen));
    sl_pen_return(pen);
    draw_bottleneck(pen, pipeline);
    draw_fusion(pen, watch, pipeline);
}
