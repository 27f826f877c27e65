#include "io/top/top.h"

#include <string.h>

#include "io/top/terminal.h"
#include "io/top/view.h"

enum { REPORT_WIDTH = 100 };

typedef struct {
    const sl_top_settings *settings;
    uv_loop_t loop;
    sl_watch watch;
    sl_terminal terminal;
    size_t chosen;
    bool has_chosen, ended;
    sl_status outcome;
} session;

static void end(session *self) {
    self->ended = true;
    uv_stop(&self->loop);
}

static sl_code choose_named(session *self, const char *name, sl_status *st) {
    sl_text served = {""};
    for (size_t i = 0; i < sl_pipeline_count(&self->watch); i++) {
        const char *other = sl_pipeline_at(&self->watch, i).name;
        self->chosen = i;
        if (strcmp(other, name) == 0) return SL_OK;
        sl_text_append(&served, "%s%s", i ? ", " : "", other);
    }
    return sl_fail(st, SL_INVALID_INPUT, "there is no pipeline '%s'; %s serves %s", name,
                   self->watch.source->label.text, served.text);
}

static sl_code choose(session *self, sl_status *st) {
    self->has_chosen = true;
    if (self->settings->pipeline) return choose_named(self, self->settings->pipeline, st);
    double most = 0;
    for (size_t i = 0; i < sl_pipeline_count(&self->watch); i++) {
        double rate = SL_NUMBER(sl_pipeline_at(&self->watch, i).recent, "requests_per_s");
        if (!(rate > most)) continue;
        most = rate;
        self->chosen = i;
    }
    return SL_OK;
}

static sl_code print_report(const session *self, sl_status *st) {
    *st = self->watch.trouble;
    SL_TRY(st->code);
    int width = REPORT_WIDTH, height = 0;
    sl_terminal_size(&width, &height);
    return sl_view_print(&self->watch, self->settings->pipeline ? &self->chosen : NULL, width, st);
}

static void redraw(session *self) {
    int width = 80, height = 24;
    sl_canvas canvas;
    sl_terminal_size(&width, &height);
    if (self->chosen >= sl_pipeline_count(&self->watch)) self->chosen = 0;
    if (sl_canvas_init(&canvas, width, height, &self->outcome) != SL_OK) {
        end(self);
        return;
    }
    sl_view_draw(&self->watch, self->chosen, &canvas);
    sl_terminal_show(&self->terminal, canvas);
}

static void on_changed(void *context) {
    session *self = context;
    if (self->ended) return;
    if (self->watch.trouble.code == SL_OK && !self->has_chosen) choose(self, &self->outcome);
    if (self->outcome.code == SL_OK && self->settings->live) {
        redraw(self);
        return;
    }
    if (self->outcome.code == SL_OK) print_report(self, &self->outcome);
    end(self);
}

static void on_pressed(void *context, sl_key key) {
    session *self = context;
    size_t count = SL_MAX(sl_pipeline_count(&self->watch), 1);
    if (key == SL_KEY_NEXT) self->chosen = (self->chosen + 1) % count;
    if (key == SL_KEY_PREVIOUS) self->chosen = (self->chosen + count - 1) % count;
    if (key == SL_KEY_QUIT) end(self);
    if (!self->ended) redraw(self);
}

static void run(session *self) {
    if (self->settings->live) {
        sl_terminal_init(&self->terminal, &self->loop);
        redraw(self);
    }
    uv_run(&self->loop, UV_RUN_DEFAULT);
    if (self->settings->live) sl_terminal_deinit(&self->terminal);
}

sl_code sl_top_run(const sl_top_settings *settings, sl_status *st) {
    session self = {settings, .watch = {on_changed, &self}, .terminal = {on_pressed, &self}};
    int error = uv_loop_init(&self.loop);
    if (error) return sl_fail(st, SL_IO, "cannot start the event loop: %s", uv_strerror(error));
    if (sl_watch_init(&self.watch, &self.loop, settings->address, settings->token, &self.outcome) ==
        SL_OK)
        run(&self);
    sl_watch_deinit(&self.watch);
    uv_run(&self.loop, UV_RUN_DEFAULT);
    uv_loop_close(&self.loop);
    *st = self.outcome;
    sl_text_mend(st->text); /* it may quote the server */
    return st->code;
}
