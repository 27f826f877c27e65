#include "engine/log.h"

#include <stdarg.h>
#include <stdio.h>

void sl_escape_controls(char *out, size_t out_size, const char *text) {
    size_t at = 0;
    for (; *text && at + 5 <= out_size; text++) {
        unsigned char byte = (unsigned char)*text;
        if (byte < ' ' || byte == 0x7f)
            at += (size_t)snprintf(out + at, 5, "\\x%02x", byte);
        else
            out[at++] = *text;
    }
    out[at] = '\0';
}

void sl_log(sl_log_level level, const char *format, ...) {
    static const char *const prefixes[] = {"", "warning: ", "error: "};
    char text[2048], line[2 * sizeof text];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    sl_escape_controls(line, sizeof line, text);
    fprintf(stderr, "sluice: %s%s\n", prefixes[level], line);
}
