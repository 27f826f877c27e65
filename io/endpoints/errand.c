#include "io/endpoints/errand.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "engine/thread.h"

/* With signals blocked, those that a read or a write causes become its errors. */
static void *run(void *context) {
    sl_errand *self = context;
    pthread_setname_np(pthread_self(), "sluice-io");
    for (;;) {
        while (sem_wait(&self->sent) != 0) continue;
        if (atomic_load(&self->closing)) return NULL;
        self->work(self);
        atomic_store(&self->back, true);
        uv_async_send(self->wake);
    }
}

sl_code sl_errand_open(sl_errand *errand, void (*work)(sl_errand *errand), uv_async_t *wake,
                       sl_status *st) {
    *errand = (sl_errand){.stop_fd = eventfd(0, EFD_CLOEXEC), .work = work, .wake = wake};
    if (errand->stop_fd < 0) return sl_fail(st, SL_IO, "cannot start: %s", strerror(errno));
    sem_init(&errand->sent, 0, 0);
    int error = sl_thread_start(&errand->thread, run, errand);
    errand->open = !error;
    if (!error) return SL_OK;
    close(errand->stop_fd);
    return sl_fail(st, SL_IO, "cannot start a thread: %s", strerror(error));
}

void sl_errand_send(sl_errand *errand) {
    errand->away = true;
    sem_post(&errand->sent);
}

bool sl_errand_has_returned(sl_errand *errand) {
    if (!atomic_exchange(&errand->back, false)) return false;
    errand->away = false;
    return true;
}

void sl_errand_stop(sl_errand *errand) {
    if (errand->open) eventfd_write(errand->stop_fd, 1);
}

void sl_errand_close(sl_errand *errand) {
    if (!errand->open) return;
    sl_errand_stop(errand);
    atomic_store(&errand->closing, true);
    sem_post(&errand->sent);
    pthread_join(errand->thread, NULL);
    sem_destroy(&errand->sent);
    close(errand->stop_fd);
    errand->open = errand->away = false;
}

bool sl_stopped_within(int stop_fd, int timeout_ms) {
    return poll(&(struct pollfd){stop_fd, POLLIN}, 1, timeout_ms) > 0;
}
