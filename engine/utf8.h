/* Checking text that comes from outside. */
#pragma once

#include <utf8proc.h>

/* How many bytes from the start are valid UTF-8. */
static inline size_t sl_utf8_valid_prefix(const char *text, size_t size) {
    const utf8proc_uint8_t *bytes = (const utf8proc_uint8_t *)text;
    size_t at = 0;
    while (at < size) {
        utf8proc_int32_t code;
        utf8proc_ssize_t length =
            bytes[at] < 0x80 ? 1
                             : utf8proc_iterate(bytes + at, (utf8proc_ssize_t)(size - at), &code);
        if (length < 0) break;
        at += (size_t)length;
    }
    return at;
}

static inline bool sl_utf8_valid(const void *text, size_t size) {
    return sl_utf8_valid_prefix(text, size) == size;
}
