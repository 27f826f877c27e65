#include "cli/serve_flags.h"

#include <stdlib.h>
#include <string.h>

#include "cli/nats_flags.h"
#include "io/nats/names.h"

enum { MOST_HEADER_BYTES = 1 << 20, MOST_PARTITIONS = 1 << 16 };

#define AT(field) offsetof(sl_serve_settings, field)
const sl_flag sl_serve_flags[] = {
    {"listen", SL_FLAG_TEXT, AT(listen), "ADDR", SL_DEFAULT_LISTEN,
     "Where to serve the socket protocol: HOST:PORT, unix:PATH or off"},
    {"http", SL_FLAG_TEXT, AT(http), "ADDR", NULL,
     "Where to serve HTTP, likewise; by default " SL_DEFAULT_HTTP ", if that is free"},
    {"tls-cert", SL_FLAG_TEXT, AT(web.certificate), "FILE", NULL,
     "A certificate chain as PEM: HTTP is then served over TLS"},
    {"tls-key", SL_FLAG_TEXT, AT(web.key), "FILE", NULL, "Its private key, as PEM"},
    {"allow-host", SL_FLAG_TEXTS, AT(web.hosts), "NAME", NULL,
     "Another name that HTTP answers to without a token; may be repeated"},
    {"token-file", SL_FLAG_TEXT, AT(token_file), "FILE", NULL,
     "Holds the token that clients must show; by default it is SLUICE_TOKEN, if that is set"},
    {"nats", SL_FLAG_TEXT, AT(nats.url), "URL", NULL,
     "Also serve over NATS, as one of many workers: nats://HOST:PORT or tls://HOST:PORT"},
    {"nats-partition", SL_FLAG_TEXT, AT(partition), "K/N", NULL,
     "Keep the state of the streams in partition K of N, counting from 0"},
    SL_NATS_FLAGS(AT(nats)),
    {"drain-timeout", SL_FLAG_DURATION, AT(drain_ns), "TIME", "30s",
     "How long open requests get after SIGINT or SIGTERM, and streams after a reload"},
    {"stall-timeout", SL_FLAG_DURATION, AT(limits.stall_ns), "TIME", "30s",
     "How long a client may stop inside a message or leave replies unread"},
    {"idle-timeout", SL_FLAG_DURATION, AT(web.idle_ns), "TIME", "75s",
     "How long an HTTP client that awaits no answer may be silent"},
    {"max-header-size", SL_FLAG_SIZE, AT(web.max_header_bytes), "SIZE", "16KiB",
     "Bytes in an HTTP request's line and headers"},
    {"max-message-size", SL_FLAG_SIZE, AT(limits.message.max_bytes), "SIZE", "64MiB",
     "Bytes in one message or HTTP body, also once decompressed"},
    {"max-values", SL_FLAG_COUNT, AT(limits.message.max_values), "N", "1048576",
     "Plain values in one message; a tensor's bytes are one"},
    {"max-nesting", SL_FLAG_COUNT, AT(limits.message.max_nesting), "N", "32",
     "Depth of lists and maps in one message"},
    {"max-axes", SL_FLAG_COUNT, AT(limits.message.max_axes), "N", "8", "Axes of one input"},
    {"max-connections", SL_FLAG_COUNT, AT(limits.max_connections), "N", "4096",
     "Connections open at once, on the socket and over HTTP each"},
    {"connection-requests", SL_FLAG_COUNT, AT(limits.share_requests), "N", "1024",
     "Open requests at which a connection stops being read"},
    {"connection-memory", SL_FLAG_SIZE, AT(limits.share_bytes), "SIZE", "32MiB",
     "The same for its bytes of open requests and unsent replies"},
    {"subscriber-memory", SL_FLAG_SIZE, AT(limits.subscriber_bytes), "SIZE", "8MiB",
     "How far a subscriber may fall behind before it loses its oldest results"},
    {0},
};

static bool read_partition(const char *text, sl_nats_settings *nats) {
    char *slash, *end;
    const long index = strtol(text, &slash, 10);
    if (slash == text || *slash != '/') return false;
    const long count = strtol(slash + 1, &end, 10);
    if (*end || index < 0 || index >= count || count > MOST_PARTITIONS) return false;
    nats->partition = (int)index;
    nats->partitions = (int)count;
    return true;
}

sl_nats_settings sl_serve_nats_settings(const sl_serve_settings *settings) {
    const sl_rpc_limits *limits = &settings->limits;
    sl_nats_settings nats = {settings->nats, .message = limits->message, limits->share_requests,
                             limits->share_bytes};
    if (settings->partition) read_partition(settings->partition, &nats);
    return nats;
}

static int check_nats(const sl_serve_settings *settings) {
    const char *url = settings->nats.url;
    if (!url && (settings->partition || sl_nats_flags_given(&settings->nats)))
        return sl_cli_wrong("the --nats- flags need --nats URL");
    if (url && !sl_nats_is_url(url))
        return sl_cli_wrong("--nats: expected nats://HOST:PORT or tls://HOST:PORT, got '%s'",
                            sl_nats_url_text(url).text);
    if (settings->partition && !read_partition(settings->partition, &(sl_nats_settings){0}))
        return sl_cli_wrong(
            "--nats-partition: expected K/N, with K from 0 to N - 1 and N up to %d, "
            "such as 0/4",
            MOST_PARTITIONS);
    return SL_EXIT_DONE;
}

int sl_serve_check_settings(const sl_serve_settings *settings) {
    const sl_rpc_limits *limits = &settings->limits;
    const sl_http_settings *web = &settings->web;
    if (!web->certificate != !web->key) return sl_cli_wrong("--tls-cert and --tls-key go together");
    if (web->key && settings->http && strcmp(settings->http, "off") == 0)
        return sl_cli_wrong("--tls-cert protects only HTTP, which is off");
    SL_EACH (host, web->hosts) {
        if (!**host || strpbrk(*host, ":/*"))
            return sl_cli_wrong("--allow-host: expected a name without scheme or port, not '%s'",
                                *host);
    }
    if (web->idle_ns <= 0) return sl_cli_wrong("--idle-timeout: expected above 0");
    if (web->max_header_bytes <= 0 || web->max_header_bytes > MOST_HEADER_BYTES)
        return sl_cli_wrong("--max-header-size: expected above 0, and at most 1MiB");
    if (limits->message.max_nesting > SL_MAX_NESTING)
        return sl_cli_wrong("--max-nesting: expected at most %d", SL_MAX_NESTING);
    if (limits->message.max_axes > SL_MAX_RANK)
        return sl_cli_wrong("--max-axes: expected at most %d", SL_MAX_RANK);
    if (limits->message.max_bytes <= 0) return sl_cli_wrong("--max-message-size: expected above 0");
    if (limits->share_bytes <= 0) return sl_cli_wrong("--connection-memory: expected above 0");
    if (limits->stall_ns <= 0) return sl_cli_wrong("--stall-timeout: expected above 0");
    return check_nats(settings);
}
