#include "devices/opencl/watch.h"

#include <string.h>
#include <time.h>

#include "engine/alloc.h"
#include "engine/thread.h"

enum { ROUND_NS = 100 * 1000 * 1000 };

struct sl_cl_watch {
    pthread_mutex_t lock;
    pthread_cond_t added;
    sl_cl_flight *flights; /* whoever takes one out ends it */
};

static cl_event last_event(const sl_cl_flight *flight) {
    return flight->commands.items[flight->commands.count - 1].event;
}

static cl_int status_of(cl_event event) {
    cl_int status;
    const cl_int error =
        sl_cl.GetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL);
    return error == CL_SUCCESS ? status : error;
}

/* A failure need not pass on to later commands, so each is asked. */
static bool has_failed(const sl_cl_flight *flight, sl_status *out_fault) {
    SL_EACH (command, flight->commands) {
        const cl_int status = status_of(command->event);
        if (status >= CL_COMPLETE) continue;
        sl_cl_blame(out_fault, command->what, status);
        sl_context(out_fault, "while running");
        return true;
    }
    return false;
}

static void end(sl_cl_flight *flight) {
    sl_status fault;
    flight->ended(flight, has_failed(flight, &fault) ? &fault : NULL);
}

/* Takes out the flight that ends with that event or, for NULL, any that is over. */
static sl_cl_flight *take(sl_cl_watch *watch, cl_event event) {
    sl_status fault;
    pthread_mutex_lock(&watch->lock);
    sl_cl_flight **link = &watch->flights;
    for (; *link; link = &(*link)->next) {
        if (event ? last_event(*link) == event
                  : status_of(last_event(*link)) == CL_COMPLETE || has_failed(*link, &fault))
            break;
    }
    sl_cl_flight *flight = *link;
    if (flight) *link = flight->next;
    pthread_mutex_unlock(&watch->lock);
    return flight;
}

/* It may come after the thread has ended the flight, so it holds no pointer to one. */
static void CL_CALLBACK called_back(cl_event event, cl_int status, void *watch) {
    (void)status;
    sl_cl_flight *flight = take(watch, event);
    if (flight) end(flight);
}

static void *make_rounds(void *context) {
    sl_cl_watch *watch = context;
    for (;;) {
        pthread_mutex_lock(&watch->lock);
        while (!watch->flights) pthread_cond_wait(&watch->added, &watch->lock);
        pthread_mutex_unlock(&watch->lock);
        nanosleep(&(struct timespec){.tv_nsec = ROUND_NS}, NULL);
        for (sl_cl_flight *flight; (flight = take(watch, NULL));) end(flight);
    }
    return NULL;
}

sl_code sl_cl_watch_create(sl_cl_watch **out_watch, sl_status *st) {
    sl_cl_watch *watch = sl_alloc(sizeof *watch);
    if (!watch) return sl_no_memory(st);
    *watch = (sl_cl_watch){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
    pthread_t thread;
    const int error = sl_thread_start(&thread, make_rounds, watch);
    if (error) {
        sl_free(watch);
        return sl_fail(st, SL_INTERNAL, "cannot start a thread: %s", strerror(error));
    }
    pthread_detach(thread);
    *out_watch = watch;
    return SL_OK;
}

void sl_cl_watch_add(sl_cl_watch *watch, sl_cl_flight *flight) {
    cl_event event = last_event(flight);
    sl_cl.RetainEvent(event);
    pthread_mutex_lock(&watch->lock);
    flight->next = watch->flights;
    watch->flights = flight;
    pthread_cond_signal(&watch->added);
    pthread_mutex_unlock(&watch->lock);
    /* Should this fail, the next round finds the flight. */
    sl_cl.SetEventCallback(event, CL_COMPLETE, called_back, watch);
    sl_cl.ReleaseEvent(event);
}
