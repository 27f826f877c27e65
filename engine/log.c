#include "engine/log.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>

enum { MESSAGE_BYTES = 2048 };

void sl_escape_controls(char *out, size_t out_size, const char *text) {
    size_t at = 0;
    for (; *text && at + 5 <= out_size; text++) {
        unsigned char byte = (unsigned char)*text;
        /* U+0080 to U+009F, which terminals obey too, show as their second byte. */
        bool high = byte == 0xc2 && ((unsigned char)text[1] & 0xe0) == 0x80;
        if (high) byte = (unsigned char)*++text;
        if (high || byte < ' ' || byte == 0x7f)
            at += (size_t)snprintf(out + at, 5, "\\x%02x", byte);
        else
            out[at++] = *text;
    }
    out[at] = '\0';
}

const char *sl_log_level_name(sl_log_level level) {
    static const char *const names[] = {"debug", "info", "warning", "error"};
    return names[level];
}

static void write_text(void *context, sl_log_level level, const char *message) {
    (void)context;
    char line[2 * MESSAGE_BYTES];
    sl_escape_controls(line, sizeof line, message);
    if (level == SL_LOG_INFO)
        fprintf(stderr, "sluice: %s\n", line);
    else
        fprintf(stderr, "sluice: %s: %s\n", sl_log_level_name(level), line);
}

static _Atomic sl_log_level least_level = SL_LOG_INFO;
static struct {
    pthread_mutex_t lock;
    sl_log_sink *sink;
    void *context;
} output = {PTHREAD_MUTEX_INITIALIZER, write_text};

void sl_log_set_level(sl_log_level least) { atomic_store(&least_level, least); }

bool sl_log_enabled(sl_log_level level) {
    return level >= atomic_load_explicit(&least_level, memory_order_relaxed);
}

void sl_log_set_sink(sl_log_sink *sink, void *context) {
    pthread_mutex_lock(&output.lock);
    output.sink = sink ? sink : write_text;
    output.context = context;
    pthread_mutex_unlock(&output.lock);
}

void sl_log(sl_log_level level, const char *format, ...) {
    if (!sl_log_enabled(level)) return;
    char message[MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    pthread_mutex_lock(&output.lock);
    output.sink(output.context, level, message);
    pthread_mutex_unlock(&output.lock);
}
