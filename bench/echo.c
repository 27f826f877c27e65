/* A bare libuv echo on a free loopback port, which it prints. It parses nothing. */
#include <stdio.h>
#include <stdlib.h>
#include <uv.h>

static void on_allocate(uv_handle_t *handle, size_t suggested, uv_buf_t *out_buffer) {
    (void)handle, (void)suggested;
    static char bytes[1 << 16];
    *out_buffer = uv_buf_init(bytes, sizeof bytes);
}

static void on_closed(uv_handle_t *socket) { free(socket); }

/* The sender keeps far fewer bytes open than a socket buffers, so no write has to wait. */
static void on_read(uv_stream_t *socket, ssize_t size, const uv_buf_t *buffer) {
    uv_buf_t reply = uv_buf_init(buffer->base, (unsigned)size);
    if (size < 0 || (size > 0 && uv_try_write(socket, &reply, 1) != size))
        uv_close((uv_handle_t *)socket, on_closed);
}

static void on_connection(uv_stream_t *listener, int status) {
    uv_tcp_t *socket = status == 0 ? malloc(sizeof *socket) : NULL;
    if (!socket) exit(1);
    uv_tcp_init(listener->loop, socket);
    if (uv_accept(listener, (uv_stream_t *)socket) || uv_tcp_nodelay(socket, 1) ||
        uv_read_start((uv_stream_t *)socket, on_allocate, on_read))
        exit(1);
}

int main(void) {
    uv_tcp_t listener;
    struct sockaddr_in address;
    int size = sizeof address;
    if (uv_tcp_init(uv_default_loop(), &listener) || uv_ip4_addr("127.0.0.1", 0, &address) ||
        uv_tcp_bind(&listener, (struct sockaddr *)&address, 0) ||
        uv_listen((uv_stream_t *)&listener, 16, on_connection) ||
        uv_tcp_getsockname(&listener, (struct sockaddr *)&address, &size))
        return 1;
    printf("%d\n", ntohs(address.sin_port));
    return fflush(stdout) != 0 || uv_run(uv_default_loop(), UV_RUN_DEFAULT);
}
