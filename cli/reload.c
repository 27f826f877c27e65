#include "cli/reload.h"

#include <signal.h>
#include <string.h>

#include "cli/heap.h"
#include "engine/alloc.h"
#include "engine/log.h"
#include "engine/thread.h"
#include "fusion/self_check.h"
#include "io/endpoints/check.h"

void sl_reload_hold_signal(bool hold) {
    sigset_t hangup;
    sigemptyset(&hangup);
    sigaddset(&hangup, SIGHUP);
    pthread_sigmask(hold ? SIG_BLOCK : SIG_UNBLOCK, &hangup, NULL);
}

static void release_plans(sl_reloader *self) {
    for (size_t i = 0; i < self->call->operands.count; i++) {
        sl_plan_release(self->plans[i]);
        self->plans[i] = NULL;
    }
}

static void *load(void *context) {
    sl_reloader *self = context;
    pthread_setname_np(pthread_self(), "sluice-loader");
    sl_heap_unsettle();
    sl_cli_plan_all(self->call, self->plans, &self->problems);
    if (self->problems.count) release_plans(self);
    for (size_t i = 0; i < self->call->operands.count && self->plans[i]; i++)
        sl_plan_warm(self->plans[i]);
    sl_heap_settle();
    sl_bell_ring(&self->loaded);
    return NULL;
}

static void log_failure(const char *why) {
    sl_log(SL_LOG_ERROR, "the reload failed, so nothing has changed: %s", why);
}

void sl_reloader_start(sl_reloader *reloader) {
    if (reloader->stopped) {
        sl_log(SL_LOG_INFO, "not reloading, since the server is shutting down");
        return;
    }
    reloader->again = reloader->loading;
    if (reloader->again) {
        sl_log(SL_LOG_INFO, "another reload will follow this one");
        return;
    }
    sl_log(SL_LOG_INFO, "reloading");
    reloader->began_ns = sl_now_ns();
    int error = sl_thread_start(&reloader->loader, load, reloader);
    reloader->loading = !error;
    if (error) log_failure(strerror(error));
}

/* A pipeline with sources keeps its name, and so its target's place. */
static sl_code check_endpoints(const sl_reloader *self, sl_status *st) {
    sl_service *service = sl_scheduler_service(self->scheduler);
    for (size_t i = 0; i < self->call->operands.count; i++) {
        const sl_plan *current = service->plan(service, i);
        if (self->keeps_names && strcmp(current->graph->name, self->plans[i]->graph->name) != 0)
            return sl_fail(st, SL_INVALID_INPUT,
                           "pipeline '%s': with --nats, it takes a restart to change its name",
                           current->graph->name);
        SL_TRY(sl_endpoints_check_reload(current, self->plans[i], st));
    }
    return SL_OK;
}

static void switch_over(sl_reloader *self) {
    sl_status st;
    if (sl_cli_report(&self->problems) != SL_EXIT_DONE) {
        log_failure("see the problems above");
        return;
    }
    if (check_endpoints(self, &st) != SL_OK ||
        sl_scheduler_reload(self->scheduler, self->plans, self->drain_ns, &st) != SL_OK) {
        log_failure(st.text);
        return;
    }
    if (self->switched) self->switched(self->context);
    sl_log(SL_LOG_INFO, "reloaded in %.2f s", (double)(sl_now_ns() - self->began_ns) / 1e9);
}

static void on_loaded(sl_bell *bell) {
    sl_reloader *self = SL_CONTAINER_OF(bell, sl_reloader, loaded);
    if (!self->loading) return;
    pthread_join(self->loader, NULL);
    self->loading = false;
    if (!self->stopped) switch_over(self);
    sl_problems_deinit(&self->problems);
    release_plans(self);
    if (self->again) sl_reloader_start(self);
}

sl_code sl_reloader_open(sl_reloader *reloader, sl_status *st) {
    reloader->plans = sl_calloc(reloader->call->operands.count, sizeof(sl_plan *));
    if (!reloader->plans) return sl_no_memory(st);
    int error =
        sl_bell_open(&reloader->loaded, sl_scheduler_service(reloader->scheduler)->loop, on_loaded);
    if (error) return sl_fail(st, SL_IO, "cannot prepare for reloads: %s", uv_strerror(error));
    uv_unref((uv_handle_t *)&reloader->loaded.handle);
    reloader->open = true;
    return SL_OK;
}

void sl_reloader_stop(sl_reloader *reloader) {
    if (reloader->loading && !reloader->stopped) sl_log(SL_LOG_INFO, "giving up the reload");
    reloader->stopped = true;
    reloader->again = false;
}

bool sl_reloader_close(sl_reloader *reloader) {
    sl_reloader_stop(reloader);
    if (reloader->loading) {
        uv_poll_stop(&reloader->loaded.handle);
        pthread_detach(reloader->loader);
        return false;
    }
    if (reloader->open) sl_bell_close(&reloader->loaded, NULL);
    sl_free(reloader->plans);
    return true;
}
