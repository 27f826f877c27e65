/* A thread that runs errands in order, for the life of the process. */
#pragma once

#include <pthread.h>

#include "engine/status.h"

/* It belongs to the thread until `run` is entered. */
typedef struct sl_errand {
    void (*run)(struct sl_errand *self);
    struct sl_errand *next;
} sl_errand;

typedef struct {
    pthread_mutex_t lock;
    pthread_cond_t posted;
    sl_errand *first, *last;
} sl_errands;

sl_code sl_errands_start(sl_errands *errands, sl_status *st);
/* From any thread. */
void sl_errands_post(sl_errands *errands, sl_errand *errand, void (*run)(sl_errand *self));
