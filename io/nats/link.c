/* The library reconnects by itself, also to the servers that it has learnt of. Where it gives up,
 * as after a refused password, and before the first connection, the link's thread dials anew. */
#include "io/nats/link.h"

#include <string.h>
#include <uv.h>

#include "engine/alloc.h"
#include "engine/log.h"
#include "engine/thread.h"
#include "io/nats/names.h"
#include "io/nats/native.h"

enum {
    REDIAL_MS = 250,
    PING_MS = 5000, /* two that are missed end the connection */
    WRITE_MS = 5000,
    FLUSH_MS = 1000,
    END_MS = 3000,
    /* Past this the library's threads wait, and it keeps another 64 MiB for each subject. */
    MOST_ARRIVED_BYTES = 8 << 20,
};

typedef STAILQ_HEAD(, sl_nats_message) queue;

typedef struct {
    sl_nats_link *link;
    sl_nats_listener *listener;
    natsSubscription *native;
} subscription;

struct sl_nats_link {
    sl_nats_link_settings settings;
    sl_text name; /* the address without its secrets */
    uv_async_t news;
    pthread_t thread;

    natsOptions *options; /* these three are the thread's */
    natsConnection *connection;
    sl_text complaint; /* the last that was logged */

    uv_mutex_t lock; /* of the rest */
    uv_cond_t work, room;
    queue arrived, unsent;
    int64_t arrived_bytes;
    sl_nats_state state;
    bool given_up, hushing, closing;
    subscription subscriptions[];
};

static void unlock_and_tell(sl_nats_link *link) {
    if (!link->closing) uv_async_send(&link->news);
    uv_mutex_unlock(&link->lock);
}

/* On the library's threads */

static void on_message(natsConnection *connection, natsSubscription *from, natsMsg *native,
                       void *context) {
    (void)connection, (void)from;
    const subscription *s = context;
    sl_nats_link *link = s->link;
    sl_nats_message *message = sl_nats_adopt(native);
    natsMsg_Destroy(native);
    uv_mutex_lock(&link->lock);
    while (link->arrived_bytes > MOST_ARRIVED_BYTES && !link->closing)
        uv_cond_wait(&link->room, &link->lock);
    if (message && !link->closing) {
        message->listener = s->listener;
        STAILQ_INSERT_TAIL(&link->arrived, message, link);
        link->arrived_bytes += message->bytes;
        link->state.received++;
        link->state.received_bytes += message->letter.payload.size;
    } else {
        sl_free(message);
        link->state.lost++;
    }
    unlock_and_tell(link);
}

static void learn_limit(sl_nats_link *link, natsConnection *connection) {
    const int64_t max_payload = natsConnection_GetMaxPayload(connection);
    uv_mutex_lock(&link->lock);
    link->state.max_payload = max_payload;
    uv_mutex_unlock(&link->lock);
}

static void on_connected(natsConnection *connection, void *context) {
    sl_nats_link *link = context;
    learn_limit(link, connection);
    uv_mutex_lock(&link->lock);
    if (link->state.connections++ > 0) sl_log(SL_LOG_INFO, "NATS at %s is back", link->name.text);
    link->state.connected = true;
    unlock_and_tell(link);
}

static void on_disconnected(natsConnection *connection, void *context) {
    (void)connection;
    sl_nats_link *link = context;
    uv_mutex_lock(&link->lock);
    if (link->state.connected && !link->closing)
        sl_log(SL_LOG_WARNING, "lost NATS at %s; reconnecting", link->name.text);
    link->state.connected = false;
    unlock_and_tell(link);
}

static void on_given_up(natsConnection *connection, void *context) {
    on_disconnected(connection, context);
    sl_nats_link *link = context;
    uv_mutex_lock(&link->lock);
    link->given_up = true;
    uv_cond_signal(&link->work);
    uv_mutex_unlock(&link->lock);
}

static void on_error(natsConnection *connection, natsSubscription *about, natsStatus status,
                     void *context) {
    (void)about, (void)context;
    const char *text = NULL;
    natsConnection_GetLastError(connection, &text);
    if (status == NATS_SLOW_CONSUMER)
        text = "messages come faster than they can be read, and some are lost";
    sl_log(SL_LOG_WARNING, "NATS: %.200s", text && *text ? text : natsStatus_GetText(status));
}

/* On the link's thread */

static void hang_up(sl_nats_link *link) {
    natsConnection_Close(link->connection);
    for (size_t i = 0; i < link->settings.listener_count; i++) {
        natsSubscription_Destroy(link->subscriptions[i].native);
        link->subscriptions[i].native = NULL;
    }
    natsConnection_Destroy(link->connection);
    link->connection = NULL;
}

static natsStatus subscribe(natsConnection *connection, subscription *s) {
    const char *subject = s->listener->subject.text, *group = s->listener->queue.text;
    return *group ? natsConnection_QueueSubscribe(&s->native, connection, subject, group,
                                                  on_message, s)
                  : natsConnection_Subscribe(&s->native, connection, subject, on_message, s);
}

/* False if it is not worth trying again. */
static bool complain(sl_nats_link *link, natsStatus status) {
    const sl_text reason = sl_nats_reason(status);
    const bool passing = status == NATS_NO_SERVER || status == NATS_TIMEOUT ||
                         status == NATS_IO_ERROR || status == NATS_SYS_ERROR ||
                         status == NATS_CONNECTION_CLOSED;
    uv_mutex_lock(&link->lock);
    const bool goes_on = link->state.connections > 0 || (passing && !link->settings.impatient);
    if (!goes_on)
        sl_status_set(&link->state.failure, SL_IO, "cannot connect to NATS at %s: %s",
                      link->name.text, reason.text);
    unlock_and_tell(link);
    if (goes_on && strcmp(reason.text, link->complaint.text) != 0)
        sl_log(SL_LOG_WARNING, "cannot connect to NATS at %s: %s; trying again", link->name.text,
               reason.text);
    link->complaint = reason;
    return goes_on;
}

static bool dial(sl_nats_link *link, bool hushed) {
    natsStatus status = natsConnection_Connect(&link->connection, link->options);
    if (status != NATS_OK) return complain(link, status);
    learn_limit(link, link->connection);
    for (size_t i = 0; status == NATS_OK && i < link->settings.listener_count; i++)
        if (!hushed || link->subscriptions[i].listener->lasts)
            status = subscribe(link->connection, &link->subscriptions[i]);
    if (status != NATS_OK) {
        const bool goes_on = complain(link, status);
        hang_up(link);
        return goes_on;
    }
    /* So that whoever is told of the connection finds the subscriptions. */
    natsConnection_FlushTimeout(link->connection, FLUSH_MS);
    link->complaint = (sl_text){""};
    on_connected(link->connection, link);
    return true;
}

static void drain_subscriptions(sl_nats_link *link) {
    subscription *const all = link->subscriptions, *const end = all + link->settings.listener_count;
    for (subscription *s = all; s < end; s++)
        if (s->native && !s->listener->lasts) natsSubscription_DrainTimeout(s->native, FLUSH_MS);
    for (subscription *s = all; s < end; s++)
        if (s->native && !s->listener->lasts) natsSubscription_WaitForDrainCompletion(s->native, 0);
}

static void send_all(sl_nats_link *link, queue *batch) {
    while (!STAILQ_EMPTY(batch)) {
        sl_nats_message *message = STAILQ_FIRST(batch);
        STAILQ_REMOVE_HEAD(batch, link);
        const bool sent =
            link->connection && sl_nats_publish(link->connection, &message->letter) == NATS_OK;
        uv_mutex_lock(&link->lock);
        link->state.sent += sent;
        link->state.sent_bytes += sent ? message->letter.payload.size : 0;
        link->state.lost += !sent;
        link->state.unsent_bytes -= message->bytes;
        uv_mutex_unlock(&link->lock);
        sl_free(message);
    }
}

static bool has_work(const sl_nats_link *link) {
    return !STAILQ_EMPTY(&link->unsent) || link->closing || link->given_up ||
           link->hushing != link->state.hushed;
}

/* Does what there is to do, or else waits until due_ns, if that is not 0. False at the end. */
static bool take_turn(sl_nats_link *link, int64_t due_ns, bool *hushed) {
    queue batch = STAILQ_HEAD_INITIALIZER(batch);
    uv_mutex_lock(&link->lock);
    if (!has_work(link) && due_ns)
        uv_cond_timedwait(&link->work, &link->lock, (uint64_t)SL_MAX(due_ns - sl_now_ns(), 0));
    else if (!has_work(link))
        uv_cond_wait(&link->work, &link->lock);
    STAILQ_CONCAT(&batch, &link->unsent);
    const bool closing = link->closing, hushing = link->hushing, given_up = link->given_up;
    link->given_up = false;
    uv_mutex_unlock(&link->lock);

    send_all(link, &batch);
    if (given_up && link->connection && natsConnection_IsClosed(link->connection)) hang_up(link);
    if (hushing && !*hushed) {
        drain_subscriptions(link);
        uv_mutex_lock(&link->lock);
        link->state.hushed = *hushed = true;
        unlock_and_tell(link);
    }
    return !closing;
}

static void *run(void *context) {
    sl_nats_link *link = context;
    pthread_setname_np(pthread_self(), "sluice-nats");
    bool dials = true, hushed = false;
    int64_t due_ns = 0;
    do {
        if (link->connection || !dials || sl_now_ns() < due_ns) continue;
        dials = dial(link, hushed);
        due_ns = sl_now_ns() + REDIAL_MS * INT64_C(1000000);
    } while (take_turn(link, link->connection || !dials ? 0 : due_ns, &hushed));
    if (link->connection && !natsConnection_IsReconnecting(link->connection))
        natsConnection_FlushTimeout(link->connection, FLUSH_MS);
    if (link->connection) hang_up(link);
    nats_ReleaseThreadMemory();
    return NULL;
}

/* On the loop */

static void on_news(uv_async_t *handle) {
    sl_nats_link *link = handle->data;
    queue batch = STAILQ_HEAD_INITIALIZER(batch);
    uv_mutex_lock(&link->lock);
    STAILQ_CONCAT(&batch, &link->arrived);
    link->arrived_bytes = 0;
    uv_cond_broadcast(&link->room);
    uv_mutex_unlock(&link->lock);
    while (!STAILQ_EMPTY(&batch)) {
        sl_nats_message *message = STAILQ_FIRST(&batch);
        STAILQ_REMOVE_HEAD(&batch, link);
        message->listener->take(message->listener, message);
    }
    link->settings.changed(link->settings.context);
}

/* The library starts its threads here, and they take over the caller's signal mask. */
static sl_code create_options(sl_nats_link *link, sl_status *st) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    const natsStatus status = natsOptions_Create(&link->options);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    natsOptions *o = link->options;
    if (status != NATS_OK || natsOptions_SetName(o, "sluice") != NATS_OK)
        return sl_fail(st, SL_IO, "cannot start libnats: %s", sl_nats_reason(status).text);
    natsOptions_SetMaxReconnect(o, -1);
    natsOptions_SetReconnectWait(o, REDIAL_MS);
    natsOptions_SetPingInterval(o, PING_MS);
    natsOptions_SetWriteDeadline(o, WRITE_MS);
    natsOptions_SetSendAsap(o, true); /* or else each message waits a millisecond for others */
    natsOptions_SetReconnectedCB(o, on_connected, link);
    natsOptions_SetDisconnectedCB(o, on_disconnected, link);
    natsOptions_SetClosedCB(o, on_given_up, link);
    natsOptions_SetErrorHandler(o, on_error, link);
    return sl_nats_configure(o, &link->settings.access, st);
}

static void on_closed(uv_handle_t *handle) {
    sl_nats_link *link = handle->data;
    if (!link) return;
    uv_cond_destroy(&link->room);
    uv_cond_destroy(&link->work);
    uv_mutex_destroy(&link->lock);
    sl_free(link);
}

/* If the library's threads do not end, they may still use the link, which is then left to them. */
static void end(sl_nats_link *link) {
    natsOptions_Destroy(link->options);
    if (nats_CloseAndWait(END_MS) == NATS_TIMEOUT) link->news.data = NULL;
    uv_close((uv_handle_t *)&link->news, on_closed);
}

sl_code sl_nats_link_open(const sl_nats_link_settings *settings, sl_nats_link **out_link,
                          sl_status *st) {
    sl_nats_link *link =
        sl_calloc(1, sizeof *link + settings->listener_count * sizeof(subscription));
    if (!link) return sl_no_memory(st);
    int error = uv_async_init(settings->loop, &link->news, on_news);
    if (error) {
        sl_free(link);
        return sl_fail(st, SL_IO, "cannot prepare for NATS: %s", uv_strerror(error));
    }
    link->news.data = link;
    link->settings = *settings;
    link->name = sl_nats_url_text(settings->access.url);
    uv_mutex_init(&link->lock);
    uv_cond_init(&link->work);
    uv_cond_init(&link->room);
    STAILQ_INIT(&link->arrived);
    STAILQ_INIT(&link->unsent);
    for (size_t i = 0; i < settings->listener_count; i++)
        link->subscriptions[i] = (subscription){link, settings->listeners[i]};
    sl_code code = create_options(link, st);
    if (code == SL_OK && (error = sl_thread_start(&link->thread, run, link)))
        code = sl_fail(st, SL_IO, "cannot start a thread for NATS: %s", strerror(error));
    if (code == SL_OK)
        *out_link = link;
    else
        end(link);
    return code;
}

sl_nats_state sl_nats_link_state(sl_nats_link *link) {
    uv_mutex_lock(&link->lock);
    sl_nats_state state = link->state;
    state.hushed &= STAILQ_EMPTY(&link->arrived);
    uv_mutex_unlock(&link->lock);
    return state;
}

void sl_nats_link_send(sl_nats_link *link, sl_nats_message *message) {
    uv_mutex_lock(&link->lock);
    if (message) {
        STAILQ_INSERT_TAIL(&link->unsent, message, link);
        link->state.unsent_bytes += message->bytes;
    }
    link->state.lost += !message;
    uv_mutex_unlock(&link->lock);
    uv_cond_signal(&link->work);
}

static void raise_flag(sl_nats_link *link, bool *flag) {
    uv_mutex_lock(&link->lock);
    *flag = true;
    uv_cond_signal(&link->work);
    uv_cond_broadcast(&link->room);
    uv_mutex_unlock(&link->lock);
}

void sl_nats_link_hush(sl_nats_link *link) { raise_flag(link, &link->hushing); }

void sl_nats_link_close(sl_nats_link *link) {
    if (!link) return;
    raise_flag(link, &link->closing);
    pthread_join(link->thread, NULL);
    for (sl_nats_message *message = STAILQ_FIRST(&link->arrived), *next; message; message = next) {
        next = STAILQ_NEXT(message, link);
        sl_free(message);
    }
    end(link);
}
