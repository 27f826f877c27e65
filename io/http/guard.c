/* Who may call: the token, and the defences against web pages. */
#include <arpa/inet.h>
#include <netdb.h>
#include <stdio.h>
#include <strings.h>
#include <unistd.h>

#include "io/http/exchange.h"
#include "io/rpc/object.h"

static sl_text quoted(const char *text) { return sl_quoted((sl_string){text, strlen(text)}); }

static sl_code check_token(sl_exchange *exchange) {
    static const char scheme[] = "Bearer ";
    const char *given = sl_exchange_header(exchange, MHD_HTTP_HEADER_AUTHORIZATION);
    if (!given || strncasecmp(given, scheme, sizeof scheme - 1) != 0)
        return sl_call_refuse(
            &exchange->call, 401, SL_UNAUTHENTICATED,
            "this server needs a token, in the header 'Authorization: Bearer TOKEN'");
    given += sizeof scheme - 1;
    given += strspn(given, " ");
    if (sl_token_guard_admits(exchange->server->settings.guard, (sl_string){given, strlen(given)}))
        return SL_OK;
    return sl_call_refuse(&exchange->call, 401, SL_UNAUTHENTICATED, "the token is wrong");
}

/* Pages cannot set these headers. Sec-Fetch-Site stays true behind a proxy that changes Host, but
 * browsers send it only to local and TLS addresses. */
static bool is_from_other_origin(const sl_exchange *exchange, const char *origin,
                                 const char *host) {
    const char *site = sl_exchange_header(exchange, "Sec-Fetch-Site");
    if (site) return strcmp(site, "same-origin") != 0 && strcmp(site, "none") != 0;
    const char *authority = origin ? strstr(origin, "://") : NULL;
    return origin && !(authority && host && strcasecmp(authority + 3, host) == 0);
}

static bool is_local_name(const char *name) {
    char own[HOST_NAME_MAX + 1] = "";
    const char *last = strrchr(name, '.');
    return inet_pton(AF_INET, name, &(struct in_addr){0}) == 1 ||
           strcasecmp(last ? last + 1 : name, "localhost") == 0 ||
           (gethostname(own, sizeof own - 1) == 0 && strcasecmp(name, own) == 0);
}

static bool is_known_host(const sl_http_settings *settings, const char *host) {
    char name[NI_MAXHOST];
    if (*host == '[') return true; /* an IPv6 address */
    snprintf(name, sizeof name, "%.*s", (int)strcspn(host, ":"), host);
    SL_EACH (allowed, settings->hosts) {
        if (strcasecmp(name, *allowed) == 0) return true;
    }
    return is_local_name(name);
}

static bool is_from_this_machine(const sl_exchange *exchange) {
    const struct sockaddr *peer =
        MHD_get_connection_info(exchange->connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS)
            ->client_addr;
    sl_address copy = {0};
    memcpy(&copy, peer, peer->sa_family == AF_INET6 ? sizeof copy.ipv6 : sizeof copy.ipv4);
    return sl_address_is_private(&copy);
}

sl_code sl_exchange_admit(sl_exchange *exchange) {
    sl_http_call *call = &exchange->call;
    const sl_http_server *server = exchange->server;
    if (call->route->flags & SL_ROUTE_PUBLIC) return SL_OK;
    const char *origin = sl_exchange_header(exchange, MHD_HTTP_HEADER_ORIGIN);
    const char *host = sl_exchange_header(exchange, MHD_HTTP_HEADER_HOST);
    if (is_from_other_origin(exchange, origin, host))
        return sl_call_refuse(call, 403, SL_UNAUTHENTICATED,
                              "web pages of another origin may not call this server");
    if (server->settings.guard->set) return check_token(exchange);

    /* A page whose own name has been pointed at this machine is of the same origin. Only that name
     * gives it away. */
    if (!host || sl_address_is_unix(&server->address) || is_known_host(&server->settings, host) ||
        !(origin || is_from_this_machine(exchange)))
        return SL_OK;
    return sl_call_refuse(call, 403, SL_UNAUTHENTICATED,
                          "this server does not answer to the name %s; start it with --allow-host "
                          "NAME, or with a token",
                          quoted(host).text);
}
