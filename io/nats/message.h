/* A NATS message in one allocation of ours, which sl_free ends. Any thread may call these. */
#pragma once

#include <sys/queue.h>

#include "engine/dtype.h"

enum { SL_NATS_MOST_HEADERS = 64 };

typedef struct {
    const char *key, *value;
} sl_nats_header;

/* What a message is made of. */
typedef struct {
    const char *subject, *reply; /* the second may be NULL */
    const sl_nats_header *headers;
    size_t header_count;
    sl_string payload;
} sl_nats_letter;

typedef struct sl_nats_message {
    sl_nats_letter letter;
    int64_t bytes; /* of the allocation */
    bool garbled;  /* its headers were malformed or too many, and are left out */
    STAILQ_ENTRY(sl_nats_message) link;
    struct sl_nats_listener *listener; /* that it came for */
} sl_nats_message;

/* Copies the letter, with `prefix` in front of its payload. NULL without memory. */
sl_nats_message *sl_nats_message_create(const sl_nats_letter *letter, sl_string prefix);

/* The first value under that key, or NULL. */
const char *sl_nats_header_of(const sl_nats_message *message, const char *key);
/* What the NATS server holds against its limit: the headers and the payload. */
int64_t sl_nats_letter_bytes(const sl_nats_letter *letter);
/* The code of one of the NATS server's own notices, or else 0. */
int sl_nats_status_of(const sl_nats_message *message);

enum { SL_NATS_NOBODY_LISTENS = 503 };
