#include "io/net/address.h"

#include <errno.h>
#include <netdb.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

enum { KEEPALIVE_S = 60 };
static const char unix_prefix[] = "unix:";

static sl_code parse_unix(const char *path, sl_address *out_address, sl_status *st) {
    size_t size = strlen(path), longest = sizeof out_address->local.sun_path - 1;
    if (size == 0 || size > longest)
        return sl_fail(st, SL_INVALID_INPUT, "expected a path of 1 to %zu bytes, got %zu", longest,
                       size);
    out_address->local.sun_family = AF_UNIX;
    memcpy(out_address->local.sun_path, path, size + 1);
    return SL_OK;
}

static sl_code resolve(const char *host, const char *port, sl_address *out_address, sl_status *st) {
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV}, *found;
    int error = getaddrinfo(host, port, &hints, &found);
    if (error)
        return sl_fail(st, SL_INVALID_INPUT, "cannot resolve the host: %s", gai_strerror(error));
    const struct addrinfo *chosen = found;
    for (const struct addrinfo *other = found->ai_next; other; other = other->ai_next)
        if (other->ai_family == AF_INET && chosen->ai_family != AF_INET) chosen = other;
    memcpy(out_address, chosen->ai_addr, chosen->ai_addrlen);
    freeaddrinfo(found);
    return SL_OK;
}

static sl_code parse_tcp(const char *text, sl_address *out_address, sl_status *st) {
    const char *colon = strrchr(text, ':');
    size_t size = colon ? (size_t)(colon - text) : 0;
    if (size >= 2 && text[0] == '[' && text[size - 1] == ']') {
        text++;
        size -= 2;
    } else if (memchr(text, ':', size)) {
        size = 0;
    }
    char host[NI_MAXHOST];
    if (size == 0 || size >= sizeof host)
        return sl_fail(st, SL_INVALID_INPUT, "expected HOST:PORT, [IPV6]:PORT or unix:PATH");
    snprintf(host, sizeof host, "%.*s", (int)size, text);
    const char *port = colon + 1;
    if (!*port || port[strspn(port, "0123456789")] || strtol(port, NULL, 10) > UINT16_MAX)
        return sl_fail(st, SL_INVALID_INPUT, "expected a port from 0 to 65535");
    return resolve(host, port, out_address, st);
}

sl_code sl_address_parse(const char *text, sl_address *out_address, sl_status *st) {
    memset(out_address, 0, sizeof *out_address);
    size_t prefix = sizeof unix_prefix - 1;
    sl_code code = strncmp(text, unix_prefix, prefix) == 0
                       ? parse_unix(text + prefix, out_address, st)
                       : parse_tcp(text, out_address, st);
    return code == SL_OK ? SL_OK : sl_context(st, "address '%.120s'", text);
}

static socklen_t address_size(const sl_address *address) {
    if (sl_address_is_unix(address)) return sizeof address->local;
    return address->any.sa_family == AF_INET ? sizeof address->ipv4 : sizeof address->ipv6;
}

sl_text sl_address_text(const sl_address *address) {
    sl_text result;
    if (sl_address_is_unix(address)) {
        snprintf(result.text, sizeof result.text, "%s%s", unix_prefix, address->local.sun_path);
        return result;
    }
    char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "";
    getnameinfo(&address->any, address_size(address), host, sizeof host, port, sizeof port,
                NI_NUMERICHOST | NI_NUMERICSERV);
    snprintf(result.text, sizeof result.text,
             address->any.sa_family == AF_INET ? "%s:%s" : "[%s]:%s", host, port);
    return result;
}

bool sl_address_is_private(const sl_address *address) {
    if (sl_address_is_unix(address)) return true;
    if (address->any.sa_family == AF_INET)
        return ntohl(address->ipv4.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
    const struct in6_addr *host = &address->ipv6.sin6_addr;
    return IN6_IS_ADDR_LOOPBACK(host) ||
           (IN6_IS_ADDR_V4MAPPED(host) && host->s6_addr[12] == IN_LOOPBACKNET);
}

static int open_socket(const sl_address *address) {
    return socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

/* A live socket stays, and binding then reports that the address is in use. */
static sl_code remove_stale_file(const sl_address *address, sl_status *st) {
    struct stat file;
    if (lstat(address->local.sun_path, &file) != 0) return SL_OK;
    if (!S_ISSOCK(file.st_mode))
        return sl_fail(st, SL_INVALID_INPUT, "the path exists and is not a socket");
    int probe = open_socket(address);
    if (probe < 0) return sl_fail(st, SL_IO, "%s", strerror(errno));
    if (connect(probe, &address->any, address_size(address)) != 0 && errno == ECONNREFUSED)
        sl_address_remove(address);
    close(probe);
    return SL_OK;
}

static sl_code start_listening(sl_address *address, int *out_fd, sl_status *st) {
    if (sl_address_is_unix(address)) SL_TRY(remove_stale_file(address, st));
    int fd = open_socket(address), on = 1;
    socklen_t size = address_size(address);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
        bind(fd, &address->any, size) != 0 || listen(fd, SOMAXCONN) != 0 ||
        getsockname(fd, &address->any, &size) != 0) {
        sl_status_set(st, SL_IO, "%s", strerror(errno));
        if (fd >= 0) close(fd);
        return SL_IO;
    }
    *out_fd = fd;
    return SL_OK;
}

sl_code sl_address_listen(sl_address *address, int *out_fd, sl_status *st) {
    if (start_listening(address, out_fd, st) == SL_OK) return SL_OK;
    return sl_context(st, "cannot listen on %s", sl_address_text(address).text);
}

void sl_address_remove(const sl_address *address) {
    if (sl_address_is_unix(address)) unlink(address->local.sun_path);
}

void sl_socket_init(sl_socket *socket, uv_loop_t *loop, const sl_address *address) {
    /* None of these can fail: there is no descriptor yet, and the options are only noted. */
    if (sl_address_is_unix(address)) {
        uv_pipe_init(loop, &socket->pipe, 0);
    } else {
        uv_tcp_init(loop, &socket->tcp);
        uv_tcp_nodelay(&socket->tcp, 1);
        uv_tcp_keepalive(&socket->tcp, 1, KEEPALIVE_S);
    }
}

bool sl_socket_adopt(sl_socket *socket, int fd) {
    const int error = socket->handle.type == UV_TCP ? uv_tcp_open(&socket->tcp, fd)
                                                    : uv_pipe_open(&socket->pipe, fd);
    if (error) close(fd);
    return !error;
}

bool sl_socket_hung_up(const sl_socket *socket) {
    struct pollfd watched = {0}; /* errors and hang-ups are reported unasked */
    return uv_fileno(&socket->handle, &watched.fd) != 0 || poll(&watched, 1, 0) > 0;
}

int64_t sl_socket_undelivered(const sl_socket *socket) {
    int fd, unacknowledged = 0;
    /* What a Unix socket has taken is already in its peer's queue. */
    if (socket->handle.type == UV_TCP && uv_fileno(&socket->handle, &fd) == 0)
        ioctl(fd, TIOCOUTQ, &unacknowledged);
    return (int64_t)uv_stream_get_write_queue_size(&socket->stream) + unacknowledged;
}
