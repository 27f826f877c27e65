#include "devices/openvino/errands.h"

#include <string.h>

#include "engine/thread.h"

static sl_errand *take(sl_errands *errands) {
    pthread_mutex_lock(&errands->lock);
    while (!errands->first) pthread_cond_wait(&errands->posted, &errands->lock);
    sl_errand *errand = errands->first;
    errands->first = errand->next;
    pthread_mutex_unlock(&errands->lock);
    return errand;
}

static void *serve(void *errands) {
    for (sl_errand *errand; (errand = take(errands));) errand->run(errand);
    return NULL;
}

sl_code sl_errands_start(sl_errands *errands, sl_status *st) {
    *errands = (sl_errands){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
    pthread_t thread;
    const int error = sl_thread_start(&thread, serve, errands);
    if (error) return sl_fail(st, SL_UNAVAILABLE, "cannot start a thread: %s", strerror(error));
    pthread_detach(thread);
    return SL_OK;
}

void sl_errands_post(sl_errands *errands, sl_errand *errand, void (*run)(sl_errand *self)) {
    *errand = (sl_errand){run};
    pthread_mutex_lock(&errands->lock);
    *(errands->first ? &errands->last->next : &errands->first) = errand;
    errands->last = errand;
    pthread_mutex_unlock(&errands->lock);
    pthread_cond_signal(&errands->posted);
}
