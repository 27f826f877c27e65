/* A connection's subscriptions: from a pipeline's results to its notifications. */
#include "engine/utf8.h"
#include "io/rpc/connection.h"
#include "io/rpc/encode.h"

/* What one write takes out of the topics, where it can no longer be dropped. Subscribers divide
 * the limit among them, so that many stalled ones hold little more than a few. */
enum { LEAST_WRITE_BYTES = 16 << 10, MOST_WRITE_BYTES = 1 << 20 };

typedef struct sl_subscription {
    sl_subscriber subscriber;
    sl_connection *connection;
    size_t pipeline;
    TAILQ_ENTRY(sl_subscription) link;
} subscription;

/* The results of whatever submits beside this server. */
static void observe(void *observer, const sl_request *request) {
    sl_topic *topic = &((sl_rpc_server *)observer)->topics[request->pipeline];
    if (topic->subscriber_count == 0) return;
    sl_topic_result result = {.stream = request->stream, .ends = request->ends};
    sl_status st;
    if (sl_pack_outputs(request, &result.outputs, &st) != SL_OK)
        sl_rpc_server_warn(observer, st.text);
    sl_topic_publish(topic, &result);
    sl_buffer_release(result.outputs);
}

static void count_subscriptions(sl_rpc_server *server, int change) {
    server->subscription_count += change;
    server->service->observe = server->subscription_count > 0 ? observe : NULL;
    server->service->observer = server;
}

static void wake(sl_subscriber *subscriber) {
    sl_rpc_server_schedule(SL_CONTAINER_OF(subscriber, subscription, subscriber)->connection);
}

static subscription *find(const sl_connection *connection, size_t pipeline) {
    subscription *s;
    TAILQ_FOREACH(s, &connection->subscriptions, link) {
        if (s->pipeline == pipeline) break;
    }
    return s;
}

sl_code sl_rpc_subscribe(sl_connection *connection, size_t pipeline, sl_status *st) {
    sl_rpc_server *server = connection->server;
    if (server->closed) return sl_fail(st, SL_UNAVAILABLE, "the server is shutting down");
    if (find(connection, pipeline)) return SL_OK;
    subscription *s = sl_alloc(sizeof *s);
    if (!s) return sl_no_memory(st);
    *s = (subscription){{&server->topics[pipeline], wake}, connection, pipeline};
    sl_subscriber_join(&s->subscriber);
    TAILQ_INSERT_TAIL(&connection->subscriptions, s, link);
    count_subscriptions(server, 1);
    return SL_OK;
}

static void cancel(subscription *s) {
    sl_subscriber_leave(&s->subscriber);
    TAILQ_REMOVE(&s->connection->subscriptions, s, link);
    count_subscriptions(s->connection->server, -1);
    sl_free(s);
}

void sl_rpc_unsubscribe(sl_connection *connection, size_t pipeline) {
    subscription *s = find(connection, pipeline);
    if (s) cancel(s);
}

void sl_rpc_unsubscribe_all(sl_connection *connection) {
    for (subscription *s = TAILQ_FIRST(&connection->subscriptions), *next; s; s = next) {
        next = TAILQ_NEXT(s, link);
        cancel(s);
    }
}

/* A key may be any bytes, and clients refuse a string that is not UTF-8. */
static void pack_key(msgpack_packer *packer, sl_string key) {
    if (key.size == 0)
        msgpack_pack_nil(packer);
    else if (sl_utf8_valid_prefix(key.data, key.size) == key.size)
        msgpack_pack_str_with_body(packer, key.data, key.size);
    else
        msgpack_pack_bin_with_body(packer, key.data, key.size);
}

static void put_notification(const subscription *s, const sl_topic_result *result) {
    sl_service *service = s->connection->server->service;
    msgpack_packer packer = sl_rpc_outbox_packer(&s->connection->outbox);
    msgpack_pack_array(&packer, 3);
    msgpack_pack_int(&packer, SL_RPC_NOTIFICATION);
    sl_pack_text(&packer, "result");
    msgpack_pack_array(&packer, 1);
    msgpack_pack_map(&packer, 6);
    sl_pack_text(&packer, "pipeline");
    sl_pack_text(&packer, service->plan(service, s->pipeline)->graph->name);
    sl_pack_text(&packer, "lost");
    msgpack_pack_uint64(&packer, s->subscriber.lost);
    sl_pack_text(&packer, "connection");
    if (result->connection)
        msgpack_pack_uint64(&packer, result->connection);
    else
        msgpack_pack_nil(&packer);
    sl_pack_text(&packer, "stream");
    pack_key(&packer, result->stream);
    sl_pack_text(&packer, "end");
    (result->ends && result->stream.size ? msgpack_pack_true : msgpack_pack_false)(&packer);
    sl_pack_text(&packer, "outputs");
    sl_rpc_outbox_add(&s->connection->outbox, result->outputs);
}

/* The subscription with a result that has waited longest for its turn, or NULL. */
static subscription *take_turn(sl_connection *connection) {
    subscription *s;
    TAILQ_FOREACH(s, &connection->subscriptions, link) {
        if (!sl_subscriber_peek(&s->subscriber)) continue;
        TAILQ_REMOVE(&connection->subscriptions, s, link);
        TAILQ_INSERT_TAIL(&connection->subscriptions, s, link);
        break;
    }
    return s;
}

int64_t sl_rpc_notify(sl_connection *connection) {
    if (TAILQ_EMPTY(&connection->subscriptions)) return 0;
    const sl_rpc_server *server = connection->server;
    int64_t share = server->limits.subscriber_bytes / server->subscription_count;
    int64_t room = SL_MAX(SL_MIN(share, MOST_WRITE_BYTES), LEAST_WRITE_BYTES);
    int64_t before = sl_rpc_outbox_size(&connection->outbox), added = 0;
    for (subscription *s; added < room && (s = take_turn(connection));) {
        put_notification(s, sl_subscriber_peek(&s->subscriber));
        sl_subscriber_take(&s->subscriber);
        added = sl_rpc_outbox_size(&connection->outbox) - before;
    }
    return added;
}
