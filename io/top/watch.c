#include "io/top/watch.h"

#include <string.h>

#include "io/top/figures.h"
#include "io/top/history.h"

/* The second patience follows a failure, so that a slow link gets through in the end. */
enum { PERIOD_MS = 1000, PATIENCE_S = 3, LONG_PATIENCE_S = 10 };

static void ask(sl_watch *watch, int what);

static void on_due(uv_timer_t *timer) { ask(timer->data, SL_ASKED_HISTORY); }

static void end_round(sl_watch *watch) {
    uv_timer_start(&watch->timer, on_due, PERIOD_MS, 0);
    watch->changed(watch->context);
}

static void fail(sl_watch *watch, const sl_status *st) {
    const char *label = watch->source->label.text;
    bool accepted = watch->source->hang_up(watch->source);
    if (st->code == SL_UNAUTHENTICATED)
        sl_status_set(&watch->trouble, st->code, "%s %s; set SLUICE_TOKEN or give --token-file",
                      label, watch->has_token ? "says that the token is wrong" : "needs a token");
    else if (st->code == SL_IO && !watch->stats)
        sl_status_set(&watch->trouble, SL_IO, "%s; %s", st->text,
                      accepted ? watch->source->hint.text
                               : "is `sluice serve` running? --connect ADDR names another address");
    else
        sl_status_set(&watch->trouble, SL_IO, "%s", st->text);
    watch->since_s = 0;
    watch->plans_current = false;
    end_round(watch);
}

static int patience_s(const sl_watch *watch) {
    return watch->trouble.code == SL_OK ? PATIENCE_S : LONG_PATIENCE_S;
}

static void on_impatient(uv_timer_t *timer) {
    sl_watch *watch = timer->data;
    sl_status st;
    sl_status_set(&st, SL_IO, "%s did not answer within %d s", watch->source->label.text,
                  patience_s(watch));
    fail(watch, &st);
}

static void ask(sl_watch *watch, int what) {
    sl_status st;
    watch->asked = what;
    if (watch->source->ask(watch->source, what == SL_ASKED_PLANS ? "plans" : "stats",
                           what == SL_ASKED_HISTORY ? &watch->since_s : NULL, &st) != SL_OK) {
        fail(watch, &st);
        return;
    }
    uv_update_time(watch->timer.loop);
    uv_timer_start(&watch->timer, on_impatient, (uint64_t)patience_s(watch) * 1000, 0);
}

static void replace(json_t **kept, json_t *fresh) {
    json_decref(*kept);
    *kept = fresh;
}

static double count_reloads(const json_t *stats) {
    const char *name;
    json_t *counts;
    double reloads = 0;
    json_object_foreach(SL_AT(stats, "pipelines"), name, counts) reloads +=
        json_number_value(SL_AT(counts, "reloads"));
    return reloads;
}

static double start_s(const json_t *stats) {
    return json_number_value(SL_AT(stats, "process", "start_s"));
}

static void take_history(sl_watch *watch, json_t *fresh) {
    if (watch->since_s == 0) replace(&watch->history, NULL);
    double last_s = sl_sample(SL_AT(fresh, "time_s"), 0);
    if (!(last_s > watch->since_s)) return;
    sl_history_continue(fresh, watch->history);
    replace(&watch->history, json_incref(fresh));
    watch->since_s = last_s + 0.01; /* beyond any rounding of that sample's time */
}

static void succeed(sl_watch *watch) {
    watch->plans_current = true;
    watch->trouble.code = SL_OK;
    end_round(watch);
}

static void take_stats(sl_watch *watch, json_t *stats) {
    bool restarted = start_s(stats) != start_s(watch->stats);
    if (restarted || count_reloads(stats) != count_reloads(watch->stats))
        watch->plans_current = false;
    replace(&watch->stats, json_incref(stats));
    if (restarted && watch->since_s > 0) {
        watch->since_s = 0;
        ask(watch, SL_ASKED_HISTORY);
        return;
    }
    take_history(watch, SL_AT(stats, "history"));
    if (watch->plans_current)
        succeed(watch);
    else
        ask(watch, SL_ASKED_PLANS);
}

/* An older server has neither plans nor a history. */
static void on_answered(void *context, json_t *report, const sl_status *st) {
    sl_watch *watch = context;
    bool unknown = st->code == SL_NOT_FOUND || st->code == SL_INVALID_INPUT;
    if (watch->asked == SL_ASKED_PLANS && (report || unknown)) {
        replace(&watch->plans, json_incref(report));
        succeed(watch);
    } else if (watch->asked == SL_ASKED_HISTORY && st->code == SL_INVALID_INPUT) {
        ask(watch, SL_ASKED_STATS);
    } else if (!report) {
        fail(watch, st);
    } else if (json_is_object(SL_AT(report, "pipelines"))) {
        take_stats(watch, report);
    } else {
        sl_status foreign;
        sl_status_set(&foreign, SL_UNAVAILABLE, "%s: the answer is not Sluice's stats",
                      watch->source->label.text);
        fail(watch, &foreign);
    }
    json_decref(report);
}

sl_code sl_watch_init(sl_watch *watch, uv_loop_t *loop, const char *address, const char *token,
                      sl_status *st) {
    uv_timer_init(loop, &watch->timer);
    watch->timer.data = watch;
    watch->has_token = *token != '\0';
    bool is_url = strstr(address, "://") && strncmp(address, "unix:", 5) != 0;
    SL_TRY((is_url ? sl_source_http : sl_source_socket)(loop, address, token, &watch->source, st));
    watch->source->answered = on_answered;
    watch->source->context = watch;
    uv_timer_start(&watch->timer, on_due, 0, 0);
    return SL_OK;
}

void sl_watch_deinit(sl_watch *watch) {
    if (watch->source) watch->source->destroy(watch->source);
    uv_close((uv_handle_t *)&watch->timer, NULL);
    json_decref(watch->stats);
    json_decref(watch->plans);
    json_decref(watch->history);
}
