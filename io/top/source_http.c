#include <curl/curl.h>
#include <stdlib.h>

#include "formats/json.h"
#include "io/net/bytes.h"
#include "io/rpc/client.h"
#include "io/top/source.h"

enum { POLL_MS = 10 };

typedef struct {
    sl_source source;
    uv_timer_t poll; /* runs during a transfer */
    CURLM *transfers;
    CURL *curl;
    const char *address;
    int base_size; /* of the address, before a query, a fragment and the last slashes */
    bool reached;  /* something, with the latest request */
    sl_bytes body;
    char error[CURL_ERROR_SIZE];
} http_source;

static size_t on_body(char *data, size_t one, size_t count, void *context) {
    sl_bytes *body = context;
    size_t size = one * count;
    return body->count + size <= SL_MAX_REPORT_BYTES && sl_bytes_append(body, data, size) ? size
                                                                                          : 0;
}

static sl_code judge(const http_source *self, CURLcode code, const json_t *body, sl_status *st) {
    const char *label = self->source.label.text;
    long status = 0;
    curl_easy_getinfo(self->curl, CURLINFO_RESPONSE_CODE, &status);
    if (code == CURLE_PEER_FAILED_VERIFICATION)
        return sl_fail(st, SL_UNAVAILABLE, "%s: %s; SSL_CERT_FILE names the certificates to trust",
                       label, self->error);
    if (code != CURLE_OK)
        return sl_fail(st, SL_IO, "%s: %s", label,
                       *self->error ? self->error : curl_easy_strerror(code));
    if (status == 200) return SL_OK;
    sl_code kind = status == 401   ? SL_UNAUTHENTICATED
                   : status == 404 ? SL_NOT_FOUND
                                   : SL_UNAVAILABLE;
    return sl_fail(st, kind, "%s: %s (HTTP %ld)", label,
                   sl_json_text(body, "error", "it gives no stats"), status);
}

static void stop_transfer(http_source *self) {
    uv_timer_stop(&self->poll);
    curl_multi_remove_handle(self->transfers, self->curl);
    sl_bytes_clear(&self->body);
}

static void on_poll(uv_timer_t *poll) {
    http_source *self = SL_CONTAINER_OF(poll, http_source, poll);
    int count;
    curl_multi_perform(self->transfers, &count);
    const CURLMsg *done = curl_multi_info_read(self->transfers, &count);
    if (!done) return;
    json_t *body = json_loadb(self->body.items, self->body.count,
                              JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, NULL);
    CURLcode code = done->data.result;
    self->reached = code != CURLE_COULDNT_CONNECT && code != CURLE_COULDNT_RESOLVE_HOST;
    sl_status st = {SL_OK};
    if (judge(self, code, body, &st) != SL_OK) {
        json_decref(body);
        body = NULL;
    } else if (!body) {
        body = json_null();
    }
    stop_transfer(self);
    self->source.answered(self->source.context, body, &st);
}

static sl_code ask(sl_source *source, const char *report, const double *since_s, sl_status *st) {
    http_source *self = SL_CONTAINER_OF(source, http_source, source);
    sl_text query = {""};
    if (since_s) sl_text_append(&query, "?since=%.3f", *since_s);
    char *url = sl_format("%.*s/%s%s", self->base_size, self->address, report, query.text);
    bool started = url && curl_easy_setopt(self->curl, CURLOPT_URL, url) == CURLE_OK &&
                   curl_multi_add_handle(self->transfers, self->curl) == CURLM_OK;
    sl_free(url);
    if (!started) return sl_no_memory(st);
    self->reached = false;
    uv_timer_start(&self->poll, on_poll, 0, POLL_MS);
    return SL_OK;
}

static bool hang_up(sl_source *source) {
    http_source *self = SL_CONTAINER_OF(source, http_source, source);
    stop_transfer(self);
    return self->reached;
}

static void on_closed(uv_handle_t *poll) { sl_free(SL_CONTAINER_OF(poll, http_source, poll)); }

static void destroy(sl_source *source) {
    http_source *self = SL_CONTAINER_OF(source, http_source, source);
    stop_transfer(self);
    curl_easy_cleanup(self->curl);
    curl_multi_cleanup(self->transfers);
    uv_close((uv_handle_t *)&self->poll, on_closed);
}

static sl_code read_address(http_source *self, const char *address, sl_status *st) {
    CURLU *url = curl_url();
    bool valid = url && curl_url_set(url, CURLUPART_URL, address, 0) == CURLUE_OK;
    curl_url_cleanup(url);
    const char *host = strstr(address, "://") + 3, *end = host + strcspn(host, "?#");
    while (end > host && end[-1] == '/') end--;
    if (!valid || end == host ||
        (strncasecmp(address, "http:", 5) != 0 && strncasecmp(address, "https:", 6) != 0))
        return sl_fail(st, SL_INVALID_INPUT,
                       "--connect: expected HOST:PORT, unix:PATH, or http(s)://HOST:PORT");
    self->address = address;
    self->base_size = (int)(end - address);
    const char *at = memrchr(host, '@', strcspn(host, "/?#")), *shown = at ? at + 1 : host;
    sl_text_append(&self->source.label, "%.*s%.*s", (int)(host - address), address,
                   (int)(end - shown), shown);
    sl_text_append(
        &self->source.hint,
        "if that is the socket's port, use --connect %.*s; https:// goes with --tls-cert",
        (int)strcspn(shown, "/?#"), shown);
    return SL_OK;
}

/* Like the socket, it goes straight to the server: no proxy or redirect gets the token. */
static sl_code set_options(http_source *self, const char *token, sl_status *st) {
    CURL *curl = self->curl;
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, self->error);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &self->body);
    const char *bundle = getenv("SSL_CERT_FILE");
    CURLcode code = curl_easy_setopt(curl, CURLOPT_PROXY, "");
    if (!code && bundle && *bundle) code = curl_easy_setopt(curl, CURLOPT_CAINFO, bundle);
    if (!code && *token) code = curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    if (!code && *token) code = curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, token);
    return code ? sl_fail(st, SL_INTERNAL, "libcurl: %s", curl_easy_strerror(code)) : SL_OK;
}

sl_code sl_source_http(uv_loop_t *loop, const char *address, const char *token,
                       sl_source **out_source, sl_status *st) {
    http_source *self = sl_calloc(1, sizeof *self);
    if (!self) return sl_no_memory(st);
    self->source = (sl_source){.ask = ask, .hang_up = hang_up, .destroy = destroy};
    uv_timer_init(loop, &self->poll);
    self->curl = curl_easy_init();
    self->transfers = curl_multi_init();
    sl_code code =
        self->curl && self->transfers ? read_address(self, address, st) : sl_no_memory(st);
    if (code == SL_OK) code = set_options(self, token, st);
    if (code == SL_OK)
        *out_source = &self->source;
    else
        destroy(&self->source);
    return code;
}
