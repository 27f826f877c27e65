#include "io/hub/client.h"

#include <ctype.h>
#include <curl/curl.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "engine/alloc.h"
#include "io/hub/cache.h"

enum { DEFAULT_TIMEOUT_S = 30, MAX_TIMEOUT_S = 86400, MAX_REDIRECTS = 10, HEADER_BYTES = 96 };

struct sl_hub_client {
    CURL *curl;
    const char *repository;
    sl_hub_path endpoint;
    char host[256]; /* for messages, since the endpoint may hold a password */
    long timeout_s;
    bool has_token;
    char error[CURL_ERROR_SIZE];
};

typedef struct {
    char etag[HEADER_BYTES], size[HEADER_BYTES];
    char linked_etag[HEADER_BYTES], linked_size[HEADER_BYTES];
    char error_code[HEADER_BYTES];
} headers;

typedef struct {
    sl_hub_sink *sink; /* NULL asks for the headers alone */
    void *context;
    sl_status *st;
    sl_code sink_code;
    headers headers; /* of the latest response */
    bool described;  /* it was ended on purpose, at a redirect that describes the file */
} transfer;

static const char *first_variable(const char *const names[]) {
    for (; *names; names++) {
        const char *value = getenv(*names);
        if (value && *value) return value;
    }
    return NULL;
}
#define VARIABLE(...) first_variable((const char *const[]){__VA_ARGS__, NULL})

static sl_code read_endpoint(sl_hub_client *client, sl_status *st) {
    const char *url = VARIABLE("HF_ENDPOINT");
    if (!url) url = "https://huggingface.co";
    size_t size = strlen(url);
    while (size > 0 && url[size - 1] == '/') size--;
    if (size >= SL_HUB_NAME_BYTES ||
        (strncasecmp(url, "https://", 8) != 0 && strncasecmp(url, "http://", 7) != 0))
        return sl_fail(st, SL_INVALID_INPUT,
                       "HF_ENDPOINT must be a URL that starts with https:// or http://");
    client->endpoint = sl_hub_path_of("%.*s", (int)size, url);
    const char *at = strrchr(url, '@'), *host = at ? at + 1 : strstr(url, "//") + 2;
    snprintf(client->host, sizeof client->host, "%.*s", (int)strcspn(host, "/"), host);
    return SL_OK;
}

static sl_code read_timeout(sl_hub_client *client, sl_status *st) {
    const char *text = VARIABLE("HF_HUB_DOWNLOAD_TIMEOUT");
    char *end = NULL;
    long seconds = text ? strtol(text, &end, 10) : DEFAULT_TIMEOUT_S;
    if (seconds < 1 || (end && *end))
        return sl_fail(st, SL_INVALID_INPUT,
                       "HF_HUB_DOWNLOAD_TIMEOUT is '%s'; expected a whole number of seconds", text);
    client->timeout_s = SL_MIN(seconds, MAX_TIMEOUT_S);
    return SL_OK;
}

static sl_code set_token(sl_hub_client *client, sl_status *st) {
    char token[SL_HUB_PATH_BYTES];
    const char *given = VARIABLE("HF_TOKEN"), *path = VARIABLE("HF_TOKEN_PATH");
    sl_hub_path home;
    if (given) {
        snprintf(token, sizeof token, "%s", given + strspn(given, " \t"));
        for (size_t end = strlen(token); end > 0 && isspace((unsigned char)token[end - 1]);)
            token[--end] = 0;
    } else {
        sl_status ignored; /* without a home there is no stored token */
        if (!path && sl_hub_home(&home, &ignored) != SL_OK) return SL_OK;
        sl_hub_path file =
            path ? sl_hub_path_of("%s", path) : sl_hub_path_of("%s/token", home.text);
        if (!sl_hub_read_word(file.text, token, sizeof token)) return SL_OK;
    }
    for (const char *c = token; *c; c++)
        if (!isgraph((unsigned char)*c))
            return sl_fail(st, SL_INVALID_INPUT, "%s holds a character that no token has",
                           given ? "HF_TOKEN" : "the stored token file");
    if (!*token) return SL_OK;
    client->has_token = true;
    /* libcurl keeps these from any other host, port or scheme that a redirect leads to. */
    if (curl_easy_setopt(client->curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER) != CURLE_OK ||
        curl_easy_setopt(client->curl, CURLOPT_XOAUTH2_BEARER, token) != CURLE_OK)
        return sl_no_memory(st);
    return SL_OK;
}

static void keep_header(const char *line, size_t size, const char *name, char out[HEADER_BYTES]) {
    size_t first = strlen(name);
    if (size < first || strncasecmp(line, name, first) != 0) return;
    while (first < size && isspace((unsigned char)line[first])) first++;
    while (size > first && isspace((unsigned char)line[size - 1])) size--;
    snprintf(out, HEADER_BYTES, "%.*s", (int)(size - first), line + first);
}

static size_t on_header(char *line, size_t one, size_t count, void *context) {
    transfer *t = context;
    headers *h = &t->headers;
    size_t size = one * count;
    if (size >= 5 && memcmp(line, "HTTP/", 5) == 0) *h = (headers){0};
    keep_header(line, size, "etag:", h->etag);
    keep_header(line, size, "content-length:", h->size);
    keep_header(line, size, "x-linked-etag:", h->linked_etag);
    keep_header(line, size, "x-linked-size:", h->linked_size);
    keep_header(line, size, "x-error-code:", h->error_code);
    /* The storage behind such a redirect knows no more, and its signed URL may refuse a HEAD. */
    t->described = size <= 2 && !t->sink && *h->linked_etag && *h->linked_size;
    return t->described ? 0 : size;
}

static size_t on_body(char *data, size_t one, size_t count, void *context) {
    transfer *t = context;
    if (t->sink) t->sink_code = t->sink(t->context, data, one * count, t->st);
    return t->sink_code == SL_OK ? one * count : 0;
}

static CURLcode limit_redirects(CURL *curl, bool secure) {
#if LIBCURL_VERSION_NUM >= 0x075500
    return curl_easy_setopt(curl, CURLOPT_REDIR_PROTOCOLS_STR, secure ? "https" : "http,https");
#else
    long protocols = CURLPROTO_HTTPS | (secure ? 0 : CURLPROTO_HTTP);
    return curl_easy_setopt(curl, CURLOPT_REDIR_PROTOCOLS, protocols);
#endif
}

static sl_code set_options(sl_hub_client *client, sl_status *st) {
    CURL *curl = client->curl;
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
    curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
    curl_easy_setopt(curl, CURLOPT_MAXREDIRS, (long)MAX_REDIRECTS);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, client->timeout_s);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 64L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, client->timeout_s);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, client->error);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);

    const char *bundle = VARIABLE("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE");
    const char *folder = VARIABLE("SSL_CERT_DIR");
    CURLcode code = curl_easy_setopt(curl, CURLOPT_USERAGENT, "sluice/" SL_VERSION);
    if (!code) code = limit_redirects(curl, strncasecmp(client->endpoint.text, "https", 5) == 0);
    if (!code && bundle) code = curl_easy_setopt(curl, CURLOPT_CAINFO, bundle);
    if (!code && folder) code = curl_easy_setopt(curl, CURLOPT_CAPATH, folder);
    if (code) return sl_fail(st, SL_INTERNAL, "libcurl: %s", curl_easy_strerror(code));
    return SL_OK;
}

static sl_code client_init(sl_hub_client *client, sl_status *st) {
    SL_TRY(read_endpoint(client, st));
    SL_TRY(read_timeout(client, st));
    client->curl = curl_easy_init();
    if (!client->curl) return sl_no_memory(st);
    SL_TRY(set_options(client, st));
    return set_token(client, st);
}

sl_code sl_hub_client_create(const char *repository, sl_hub_client **out_client, sl_status *st) {
    sl_hub_client *client = sl_calloc(1, sizeof *client);
    if (!client) return sl_no_memory(st);
    client->repository = repository;
    sl_code code = client_init(client, st);
    if (code == SL_OK)
        *out_client = client;
    else
        sl_hub_client_destroy(client);
    return code;
}

void sl_hub_client_destroy(sl_hub_client *client) {
    if (!client) return;
    curl_easy_cleanup(client->curl);
    sl_free(client);
}

static sl_code explain_status(const sl_hub_client *client, long status, const char *error_code,
                              sl_status *st) {
    const char *host = client->host;
    if (strcmp(error_code, "RevisionNotFound") == 0)
        return sl_fail(st, SL_NOT_FOUND, "%s has the model, but no such revision (HTTP %ld)", host,
                       status);
    if (strcmp(error_code, "GatedRepo") == 0)
        return sl_fail(st, SL_INVALID_INPUT,
                       "the model is gated (HTTP %ld): accept its terms at %s, and set HF_TOKEN to "
                       "a token of that account",
                       status, host);
    if (status == 401 || status == 403)
        return sl_fail(st, SL_INVALID_INPUT,
                       "%s refused access (HTTP %ld): the name is wrong, or the model is private "
                       "and %s",
                       host, status,
                       client->has_token ? "the token does not allow it" : "needs HF_TOKEN");
    if (status == 404)
        return sl_fail(st, SL_NOT_FOUND, "not found on %s (HTTP 404); check the name and revision",
                       host);
    return sl_fail(st, SL_UNAVAILABLE, "%s answered HTTP %ld; try again later", host, status);
}

static sl_code explain_failure(const sl_hub_client *client, CURLcode code, sl_status *st) {
    const char *cause = *client->error ? client->error : curl_easy_strerror(code);
    switch (code) {
    case CURLE_OPERATION_TIMEDOUT:
        return sl_fail(st, SL_UNAVAILABLE,
                       "timed out after %ld s without progress from %s (HF_HUB_DOWNLOAD_TIMEOUT "
                       "allows longer)",
                       client->timeout_s, client->host);
    case CURLE_PARTIAL_FILE:
    case CURLE_RECV_ERROR:
    case CURLE_GOT_NOTHING:
        return sl_fail(st, SL_UNAVAILABLE, "the transfer from %s broke off: %s", client->host,
                       cause);
    default: return sl_fail(st, SL_UNAVAILABLE, "cannot reach %s: %s", client->host, cause);
    }
}

static sl_code perform(sl_hub_client *client, const sl_hub_path *url, transfer *t) {
    CURL *curl = client->curl;
    if (curl_easy_setopt(curl, CURLOPT_URL, url->text) != CURLE_OK) return sl_no_memory(t->st);
    curl_easy_setopt(curl, t->sink ? CURLOPT_HTTPGET : CURLOPT_NOBODY, 1L);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, t);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, t);
    CURLcode code = curl_easy_perform(curl);
    long status = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    if (status >= 400) return explain_status(client, status, t->headers.error_code, t->st);
    if (t->sink_code != SL_OK) return t->sink_code;
    return code == CURLE_OK || t->described ? SL_OK : explain_failure(client, code, t->st);
}

/* curl_easy_escape would also escape the slashes of a file's path. */
static sl_hub_path escaped(const char *name, const char *kept) {
    sl_hub_path path = {{0}};
    for (char *to = path.text; *name; name++) {
        bool plain = isalnum((unsigned char)*name) || strchr("-._~", *name) || strchr(kept, *name);
        to += snprintf(to, 4, plain ? "%c" : "%%%02X", (unsigned char)*name);
    }
    return path;
}

static sl_hub_path file_url(const sl_hub_client *client, const char *commit, const char *file) {
    return sl_hub_path_of("%s/%s/resolve/%s/%s", client->endpoint.text, client->repository, commit,
                          escaped(file, "/").text);
}

sl_code sl_hub_client_list(sl_hub_client *client, const char *revision, sl_hub_sink *sink,
                           void *context, sl_status *st) {
    sl_hub_path url = sl_hub_path_of("%s/api/models/%s/revision/%s", client->endpoint.text,
                                     client->repository, escaped(revision, "").text);
    return perform(client, &url, &(transfer){sink, context, st});
}

sl_code sl_hub_client_read(sl_hub_client *client, const char *commit, const char *file,
                           sl_hub_sink *sink, void *context, sl_status *st) {
    sl_hub_path url = file_url(client, commit, file);
    return perform(client, &url, &(transfer){sink, context, st});
}

sl_code sl_hub_client_describe(sl_hub_client *client, const char *commit, const char *file,
                               sl_hub_entry *out_entry, sl_status *st) {
    sl_hub_path url = file_url(client, commit, file);
    transfer t = {.st = st};
    SL_TRY(perform(client, &url, &t));

    headers *h = &t.headers;
    char *etag = *h->linked_etag ? h->linked_etag : h->etag;
    etag += strspn(etag, "W/\"");
    etag[strcspn(etag, "\"")] = 0;
    if (!sl_hub_is_hex(etag, 40) && !sl_hub_is_hex(etag, 64))
        return sl_fail(st, SL_UNAVAILABLE,
                       "%s gives no checksum as its ETag, so a download could not be verified",
                       client->host);
    snprintf(out_entry->etag, sizeof out_entry->etag, "%s", etag);

    const char *size = *h->linked_size ? h->linked_size : h->size;
    char *end;
    out_entry->size = strtoll(size, &end, 10);
    if (end == size || *end || out_entry->size < 0)
        return sl_fail(st, SL_UNAVAILABLE, "%s does not give the file's size", client->host);
    return SL_OK;
}
