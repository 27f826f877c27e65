#include "io/rpc/topic.h"

#include <string.h>

#include "engine/alloc.h"

typedef struct sl_topic_entry {
    struct sl_topic_entry *newer;
    uint64_t readers; /* subscribers that have yet to pass it */
    sl_topic_result result;
    char key[];
} entry;

/* With the bookkeeping, which is most of what a small result costs. */
static int64_t bytes_of(const entry *e) {
    return (int64_t)(sizeof *e + e->result.stream.size + sizeof(sl_buffer) + SL_ALIGNMENT +
                     e->result.outputs->bytes);
}

static entry *create_entry(const sl_topic_result *result, uint64_t readers) {
    entry *e = result->outputs ? sl_alloc(sizeof *e + result->stream.size) : NULL;
    if (!e) return NULL;
    *e = (entry){.readers = readers, .result = *result};
    if (result->stream.size) memcpy(e->key, result->stream.data, result->stream.size);
    e->result.stream.data = e->key;
    sl_buffer_retain(result->outputs);
    return e;
}

static void pass(sl_subscriber *subscriber) {
    subscriber->next->readers--;
    subscriber->next = subscriber->next->newer;
}

/* Whoever has yet to pass an entry has yet to pass all newer ones, so the oldest go first. */
static void free_passed(sl_topic *topic) {
    while (topic->oldest && topic->oldest->readers == 0) {
        entry *e = topic->oldest;
        topic->oldest = e->newer;
        topic->bytes -= bytes_of(e);
        sl_buffer_release(e->result.outputs);
        sl_free(e);
    }
    if (!topic->oldest) topic->newest = NULL;
}

static void count_loss(sl_subscriber *subscriber) {
    subscriber->lost++;
    subscriber->topic->lost++;
}

static void drop_oldest(sl_topic *topic) {
    sl_subscriber *subscriber;
    LIST_FOREACH(subscriber, &topic->subscribers, link) {
        if (subscriber->next != topic->oldest) continue;
        count_loss(subscriber);
        pass(subscriber);
    }
    free_passed(topic);
}

void sl_topic_publish(sl_topic *topic, const sl_topic_result *result) {
    if (topic->subscriber_count == 0) return;
    sl_subscriber *subscriber;
    entry *e = create_entry(result, topic->subscriber_count);
    if (!e) {
        LIST_FOREACH(subscriber, &topic->subscribers, link) count_loss(subscriber);
        return;
    }
    *(topic->newest ? &topic->newest->newer : &topic->oldest) = e;
    topic->newest = e;
    topic->bytes += bytes_of(e);
    LIST_FOREACH(subscriber, &topic->subscribers, link) {
        if (subscriber->next) continue;
        subscriber->next = e;
        subscriber->wake(subscriber);
    }
    while (topic->bytes > topic->limit_bytes && topic->oldest != topic->newest) drop_oldest(topic);
}

void sl_subscriber_join(sl_subscriber *subscriber) {
    LIST_INSERT_HEAD(&subscriber->topic->subscribers, subscriber, link);
    subscriber->topic->subscriber_count++;
}

void sl_subscriber_leave(sl_subscriber *subscriber) {
    while (subscriber->next) pass(subscriber);
    LIST_REMOVE(subscriber, link);
    subscriber->topic->subscriber_count--;
    free_passed(subscriber->topic);
}

const sl_topic_result *sl_subscriber_peek(const sl_subscriber *subscriber) {
    return subscriber->next ? &subscriber->next->result : NULL;
}

void sl_subscriber_take(sl_subscriber *subscriber) {
    subscriber->lost = 0;
    subscriber->topic->sent++;
    pass(subscriber);
    free_passed(subscriber->topic);
}
