/* Hands the log to the host. */
#include <pthread.h>

#include "engine/log.h"
#include "include/sluice.h"

static struct {
    pthread_mutex_t setting, calling;
    sluice_logger *logger;
    void *context;
} host = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};

static void forward(void *context, sl_log_level level, const char *message) {
    (void)context;
    sluice_log_level theirs = level == SL_LOG_ERROR     ? SLUICE_LOG_ERROR
                              : level == SL_LOG_WARNING ? SLUICE_LOG_WARNING
                                                        : SLUICE_LOG_INFO;
    pthread_mutex_lock(&host.calling);
    host.logger(host.context, theirs, message);
    pthread_mutex_unlock(&host.calling);
}

void sluice_set_logger(sluice_logger *logger, void *context) {
    pthread_mutex_lock(&host.setting);
    if (logger) {
        pthread_mutex_lock(&host.calling);
        host.logger = logger;
        host.context = context;
        pthread_mutex_unlock(&host.calling);
    }
    sl_log_set_sink(logger ? forward : NULL, NULL);
    pthread_mutex_unlock(&host.setting);
}
