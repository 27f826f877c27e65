#include "cli/serve_http.h"

#include <string.h>

#include "engine/log.h"
#include "engine/thread.h"
#include "scheduler/bell.h"

static void warn_if_exposed(const sl_address *address, const sl_http_settings *web) {
    if (sl_address_is_private(address) || (web->guard->set && web->key)) return;
    sl_log(SL_LOG_WARNING, "HTTP on %s reaches beyond loopback %s", sl_address_text(address).text,
           web->guard->set ? "without TLS, so the token travels as plain text"
                           : "without a token; set SLUICE_TOKEN or --token-file");
}

sl_code sl_serve_open_http(const sl_serve_settings *settings, const sl_token_guard *guard,
                           uv_loop_t *loop, sl_http_server **out_server, sl_status *out_remark) {
    sl_status *st = out_remark;
    const char *text = settings->http ? settings->http : SL_DEFAULT_HTTP;
    *out_remark = (sl_status){SL_OK, ""};
    if (strcmp(text, "off") == 0) return SL_OK;
    sl_address address;
    int listener;
    if (sl_address_parse(text, &address, st) != SL_OK) return sl_context(st, "--http");
    /* Servers that differ only in --listen can run side by side. */
    if (sl_address_listen(&address, &listener, st) != SL_OK)
        return settings->http || settings->web.key ? st->code : SL_OK;
    sl_http_settings web = settings->web;
    web.body = settings->limits.message;
    web.max_connections = settings->limits.max_connections;
    web.guard = guard;
    SL_TRY(sl_http_server_create(loop, listener, &address, &web, out_server, st));
    warn_if_exposed(&address, &web);
    const char *scheme = sl_address_is_unix(&address) ? "" : web.key ? "https://" : "http://";
    sl_status_set(out_remark, SL_OK, "serving HTTP on %s%s", scheme,
                  sl_address_text(&address).text);
    return SL_OK;
}

void sl_serve_announce_http(const sl_status *remark) {
    if (remark->code != SL_OK)
        sl_log(SL_LOG_WARNING, "serving no HTTP: %s; --http names another address", remark->text);
    else if (remark->text[0])
        sl_log(SL_LOG_INFO, "%s", remark->text);
}

static void *run_loop(void *loop) {
    uv_run(loop, UV_RUN_DEFAULT);
    return NULL;
}

static void stop_loop(sl_bell *bell) { uv_stop(bell->handle.loop); }

int sl_serve_start_answering(const sl_invocation *call, uv_loop_t *loop,
                             sl_scheduler **out_scheduler) {
    sl_bell loaded;
    pthread_t runner;
    int error = -sl_bell_open(&loaded, loop, stop_loop);
    if (error) return sl_cli_fail(&(sl_status){SL_IO, "cannot wake the event loop"});
    error = sl_thread_start(&runner, run_loop, loop);
    if (error) sl_log(SL_LOG_WARNING, "HTTP will answer only after loading: %s", strerror(error));
    sl_plan **plans;
    int status = sl_cli_load(call, &plans);
    if (!error) {
        sl_bell_ring(&loaded);
        pthread_join(runner, NULL);
    }
    sl_bell_close(&loaded, NULL);
    uv_run(loop, UV_RUN_NOWAIT);
    return plans ? sl_cli_schedule(call, plans, loop, out_scheduler) : status;
}
