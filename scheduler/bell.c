#include "scheduler/bell.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum { RUNG = 1, HELD = 2 };

static void on_readable(uv_poll_t *handle, int status, int events) {
    (void)status, (void)events;
    sl_bell *bell = (sl_bell *)handle;
    eventfd_t rings;
    eventfd_read(bell->fd, &rings);
    /* After the read and before the work, so that a ring is either served now or writes again. */
    atomic_exchange(&bell->state, 0);
    bell->heard(bell);
}

int sl_bell_open(sl_bell *bell, uv_loop_t *loop, void (*heard)(sl_bell *bell)) {
    *bell = (sl_bell){.fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), .heard = heard};
    if (bell->fd < 0) return uv_translate_sys_error(errno);
    int error = uv_poll_init(loop, &bell->handle, bell->fd);
    if (error)
        close(bell->fd);
    else
        uv_poll_start(&bell->handle, UV_READABLE, on_readable);
    return error;
}

void sl_bell_ring(sl_bell *bell) {
    if (atomic_fetch_or(&bell->state, RUNG) == 0) eventfd_write(bell->fd, 1);
}

void sl_bell_hold(sl_bell *bell) { atomic_compare_exchange_strong(&bell->state, &(int){0}, HELD); }

bool sl_bell_let_go(sl_bell *bell) {
    return (atomic_load(&bell->state) & HELD) && (atomic_exchange(&bell->state, 0) & RUNG);
}

void sl_bell_close(sl_bell *bell, uv_close_cb closed) {
    uv_close((uv_handle_t *)&bell->handle, closed);
    close(bell->fd);
}
