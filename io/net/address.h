/* Where a transport listens or connects: HOST:PORT, [IPV6]:PORT or unix:PATH. */
#pragma once

#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <uv.h>

#include "engine/units.h"

typedef union {
    struct sockaddr any;
    struct sockaddr_in ipv4;
    struct sockaddr_in6 ipv6;
    struct sockaddr_un local;
} sl_address;

/* A host name is resolved here, which may block, to its first IPv4 address or else its first.
 * Fails with SL_INVALID_INPUT. */
sl_code sl_address_parse(const char *text, sl_address *out_address, sl_status *st);
sl_text sl_address_text(const sl_address *address);
/* Whether only this machine can reach it. */
bool sl_address_is_private(const sl_address *address);

static inline bool sl_address_is_unix(const sl_address *address) {
    return address->any.sa_family == AF_UNIX;
}

/* Opens a listening socket, and replaces port 0 by the port that it got. A Unix socket file that
 * nobody listens on is replaced; any other file is left alone. */
sl_code sl_address_listen(sl_address *address, int *out_fd, sl_status *st);
/* Removes the file that listening made, if any. Call it before closing the socket: until then no
 * other server can have taken the path. */
void sl_address_remove(const sl_address *address);

/* A libuv stream of either family. */
typedef union {
    uv_handle_t handle;
    uv_stream_t stream;
    uv_tcp_t tcp;
    uv_pipe_t pipe;
} sl_socket;

/* For the address's family; over TCP, without Nagle's delay and with keep-alive probes, which find
 * a peer that vanished. End it with uv_close. */
void sl_socket_init(sl_socket *socket, uv_loop_t *loop, const sl_address *address);
/* Gives it an accepted connection, which it closes if that fails. */
bool sl_socket_adopt(sl_socket *socket, int fd);
/* Whether the connection is reset or closed both ways, which libuv sees only by reading. */
bool sl_socket_hung_up(const sl_socket *socket);
/* Bytes written, to libuv or the kernel, that closing the socket could still lose. */
int64_t sl_socket_undelivered(const sl_socket *socket);
