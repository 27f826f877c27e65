#include "cli/serve_http.h"

#include <string.h>

#include "engine/log.h"
#include "engine/thread.h"
#include "scheduler/bell.h"

static void announce(const sl_address *address, const sl_http_settings *web) {
    sl_text text = sl_address_text(address);
    if (!sl_address_is_private(address) && !web->guard->set)
        sl_log(
            SL_LOG_WARNING,
            "HTTP on %s reaches beyond loopback without a token; set SLUICE_TOKEN or --token-file",
            text.text);
    else if (!sl_address_is_private(address) && !web->key)
        sl_log(SL_LOG_WARNING,
               "HTTP on %s reaches beyond loopback without TLS, so the token travels as plain text",
               text.text);
    sl_log(SL_LOG_INFO, "serving HTTP on %s%s",
           sl_address_is_unix(address) ? ""
           : web->key                  ? "https://"
                                       : "http://",
           text.text);
}

sl_code sl_serve_open_http(const sl_serve_settings *settings, const sl_token_guard *guard,
                           uv_loop_t *loop, sl_http_server **out_server, sl_status *st) {
    const char *text = settings->http ? settings->http : SL_DEFAULT_HTTP;
    if (strcmp(text, "off") == 0) return SL_OK;
    sl_address address;
    int listener;
    if (sl_address_parse(text, &address, st) != SL_OK) return sl_context(st, "--http");
    if (sl_address_listen(&address, &listener, st) != SL_OK) {
        /* Servers that differ only in --listen can run side by side. */
        if (settings->http || settings->web.key) return st->code;
        sl_log(SL_LOG_WARNING, "serving no HTTP: %s; --http names another address", st->text);
        return SL_OK;
    }
    sl_http_settings web = settings->web;
    web.body = settings->limits.message;
    web.max_connections = settings->limits.max_connections;
    web.guard = guard;
    SL_TRY(sl_http_server_create(loop, listener, &address, &web, out_server, st));
    announce(&address, &web);
    return SL_OK;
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
