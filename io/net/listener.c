#include "io/net/listener.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <unistd.h>

enum { MOST_AT_ONCE = 64, REST_MS = 100 };

static int take(const sl_listener *listener) {
    const int fd = accept4(listener->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    return fd >= 0 ? fd : -errno;
}

static void keep_spare(sl_listener *listener) {
    if (listener->spare < 0) listener->spare = open("/", O_RDONLY | O_CLOEXEC);
}

/* So that a client learns of it at once. False if even that takes a descriptor too many. */
static bool turn_away(sl_listener *listener) {
    if (listener->spare < 0) return false;
    close(listener->spare);
    listener->spare = -1;
    const int fd = take(listener);
    if (fd >= 0) close(fd);
    keep_spare(listener);
    return fd >= 0 || fd == -EAGAIN;
}

static void on_readable(uv_poll_t *poll, int status, int events);

static void on_rested(uv_timer_t *rest) {
    sl_listener *listener = rest->data;
    keep_spare(listener);
    uv_poll_start(&listener->poll, UV_READABLE, on_readable);
}

static void on_readable(uv_poll_t *poll, int status, int events) {
    (void)status, (void)events; /* accepting will tell */
    sl_listener *listener = poll->data;
    for (int i = 0, fd; i < MOST_AT_ONCE && (fd = take(listener)) != -EAGAIN; i++) {
        if (fd == -ECONNABORTED) continue;
        listener->accepted(listener, fd);
        if (fd >= 0) continue;
        if ((fd == -EMFILE || fd == -ENFILE) && turn_away(listener)) return;
        uv_poll_stop(poll);
        uv_timer_start(&listener->rest, on_rested, REST_MS, 0);
        return;
    }
}

int sl_listener_open(sl_listener *listener, uv_loop_t *loop, int fd) {
    const int error = uv_poll_init(loop, &listener->poll, fd);
    if (error) {
        close(fd);
        return error;
    }
    uv_timer_init(loop, &listener->rest);
    listener->poll.data = listener->rest.data = listener;
    listener->fd = fd;
    listener->spare = -1;
    on_rested(&listener->rest);
    return 0;
}

static void on_closed(uv_handle_t *rest) {
    sl_listener *listener = rest->data;
    listener->closed(listener);
}

static void on_poll_closed(uv_handle_t *poll) {
    uv_close((uv_handle_t *)&((sl_listener *)poll->data)->rest, on_closed);
}

void sl_listener_close(sl_listener *listener) {
    uv_timer_stop(&listener->rest);
    uv_close((uv_handle_t *)&listener->poll, on_poll_closed);
    close(listener->fd);
    if (listener->spare >= 0) close(listener->spare);
}
