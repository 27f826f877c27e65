/* The results of one pipeline that its subscribers have yet to take. They share one list, each at
 * a place of its own, so its limit holds however many they are. For the loop's thread. */
#pragma once

#include <sys/queue.h>

#include "engine/buffer.h"
#include "engine/dtype.h"

typedef struct {
    uint64_t connection; /* the number of the one that asked; 0 if none did */
    sl_string stream;    /* empty for none */
    bool ends;
    sl_buffer *outputs; /* packed; NULL if that failed */
} sl_topic_result;

/* Set the first field and zero the rest. It holds no memory while it has no subscriber. */
typedef struct {
    int64_t limit_bytes; /* the newest result is kept even if it alone is larger */
    int64_t bytes;
    uint64_t subscriber_count, sent, lost;
    struct sl_topic_entry *oldest, *newest;
    LIST_HEAD(, sl_subscriber) subscribers;
} sl_topic;

/* Set the first two fields and zero the rest. */
typedef struct sl_subscriber {
    sl_topic *topic;
    /* It had taken everything, and now there is more. It must not change the topic. */
    void (*wake)(struct sl_subscriber *subscriber);
    uint64_t lost; /* since it last took one */
    struct sl_topic_entry *next;
    LIST_ENTRY(sl_subscriber) link;
} sl_subscriber;

/* Copies the key and retains the outputs. Beyond the limit, those furthest behind lose their
 * oldest results. One without outputs, or for which there is no memory, is lost to all. */
void sl_topic_publish(sl_topic *topic, const sl_topic_result *result);

/* It gets what is published from now on. */
void sl_subscriber_join(sl_subscriber *subscriber);
/* What it has not taken does not count as lost. */
void sl_subscriber_leave(sl_subscriber *subscriber);
/* Its oldest result, valid until the topic changes; or NULL. */
const sl_topic_result *sl_subscriber_peek(const sl_subscriber *subscriber);
/* Counts that result as sent, and moves on. */
void sl_subscriber_take(sl_subscriber *subscriber);
