#include "io/nats/message.h"

#include <stdlib.h>
#include <string.h>

#include "engine/alloc.h"

int64_t sl_nats_letter_bytes(const sl_nats_letter *letter) {
    size_t bytes = letter->header_count ? strlen("NATS/1.0\r\n\r\n") : 0;
    for (size_t i = 0; i < letter->header_count; i++)
        bytes += strlen(letter->headers[i].key) + strlen(letter->headers[i].value) + 4;
    return (int64_t)(bytes + letter->payload.size);
}

static const char *copy_text(char **at, const char *text) {
    const char *copy = *at;
    *at = stpcpy(*at, text) + 1;
    return copy;
}

sl_nats_message *sl_nats_message_create(const sl_nats_letter *letter, sl_string prefix) {
    const size_t count = letter->header_count;
    const size_t bytes = sizeof(sl_nats_message) + count * sizeof(sl_nats_header) +
                         strlen(letter->subject) + (letter->reply ? strlen(letter->reply) : 0) + 2 +
                         prefix.size + (size_t)sl_nats_letter_bytes(letter);
    sl_nats_message *message = sl_alloc(bytes);
    if (!message) return NULL;
    sl_nats_header *headers = (sl_nats_header *)(message + 1);
    char *at = (char *)(headers + count);
    *message = (sl_nats_message){{.headers = headers, .header_count = count}, (int64_t)bytes};
    message->letter.subject = copy_text(&at, letter->subject);
    if (letter->reply) message->letter.reply = copy_text(&at, letter->reply);
    for (size_t i = 0; i < count; i++) {
        headers[i].key = copy_text(&at, letter->headers[i].key);
        headers[i].value = copy_text(&at, letter->headers[i].value);
    }
    message->letter.payload = (sl_string){at, prefix.size + letter->payload.size};
    if (prefix.size) at = mempcpy(at, prefix.data, prefix.size);
    if (letter->payload.size) memcpy(at, letter->payload.data, letter->payload.size);
    return message;
}

const char *sl_nats_header_of(const sl_nats_message *message, const char *key) {
    for (size_t i = 0; i < message->letter.header_count; i++)
        if (strcmp(message->letter.headers[i].key, key) == 0)
            return message->letter.headers[i].value;
    return NULL;
}

int sl_nats_status_of(const sl_nats_message *message) {
    const char *status = sl_nats_header_of(message, "Status");
    return status && message->letter.payload.size == 0 ? (int)strtol(status, NULL, 10) : 0;
}
