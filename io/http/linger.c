#include "io/http/linger.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "engine/alloc.h"

enum { SILENCE_MS = 2000, LONGEST_MS = 30000 };

typedef struct sl_lingerer {
    uv_poll_t poll;
    int fd;
    uint64_t began_ms, heard_ms;
    sl_lingerers *owner;
    LIST_ENTRY(sl_lingerer) link;
} lingerer;

static void on_closed(uv_handle_t *poll) { sl_free(poll); }

static void end(lingerer *self) {
    LIST_REMOVE(self, link);
    self->owner->count--;
    uv_close((uv_handle_t *)&self->poll, on_closed);
    close(self->fd);
}

static void on_readable(uv_poll_t *poll, int status, int events) {
    (void)events;
    lingerer *self = (lingerer *)poll;
    char scrap[64 << 10];
    ssize_t size = read(self->fd, scrap, sizeof scrap);
    self->heard_ms = uv_now(poll->loop);
    if (status < 0 || size == 0 || (size < 0 && errno != EAGAIN)) end(self);
}

void sl_linger(sl_lingerers *lingerers, int fd, bool more) {
    int waiting = 0;
    if (!more && (ioctl(fd, FIONREAD, &waiting) != 0 || waiting == 0)) return;
    lingerer *self = lingerers->count < lingerers->limit ? sl_alloc(sizeof *self) : NULL;
    if (!self) return;
    uint64_t now_ms = uv_now(lingerers->loop);
    *self = (lingerer){.fd = fcntl(fd, F_DUPFD_CLOEXEC, 0), now_ms, now_ms, lingerers};
    if (self->fd < 0 || uv_poll_init(lingerers->loop, &self->poll, self->fd) != 0) {
        if (self->fd >= 0) close(self->fd);
        sl_free(self);
        return;
    }
    shutdown(self->fd, SHUT_WR);
    uv_poll_start(&self->poll, UV_READABLE, on_readable);
    LIST_INSERT_HEAD(&lingerers->all, self, link);
    lingerers->count++;
}

void sl_lingerers_expire(sl_lingerers *lingerers, bool all) {
    uint64_t now_ms = uv_now(lingerers->loop);
    for (lingerer *self = LIST_FIRST(&lingerers->all), *next; self; self = next) {
        next = LIST_NEXT(self, link);
        if (all || now_ms - self->heard_ms >= SILENCE_MS || now_ms - self->began_ms >= LONGEST_MS)
            end(self);
    }
}
