#include "engine/status.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "engine/utf8.h"

sl_code sl_code_on_wire(sl_code code) {
    return code == SL_UNSUPPORTED ? SL_INVALID_INPUT
           : code == SL_NO_MEMORY ? SL_OVERLOADED
           : code == SL_IO        ? SL_INTERNAL
                                  : code;
}

const char *sl_code_name(sl_code code) {
    static const char *const names[] = {
        [SL_OK] = "ok",
        [SL_INVALID_INPUT] = "invalid_input",
        [SL_NOT_FOUND] = "not_found",
        [SL_TOO_LARGE] = "too_large",
        [SL_OVERLOADED] = "overloaded",
        [SL_DEADLINE] = "deadline",
        [SL_DROPPED] = "dropped",
        [SL_STREAM_RESET] = "stream_reset",
        [SL_UNAUTHENTICATED] = "unauthenticated",
        [SL_UNAVAILABLE] = "unavailable",
        [SL_INTERNAL] = "internal",
    };
    return names[sl_code_on_wire(code)];
}

/* Messages quote users' bytes and are cut to fit, yet travel as UTF-8 strings. */
static void mask_invalid_bytes(char *text) {
    size_t size = strlen(text);
    for (size_t at = 0; (at += sl_utf8_valid_prefix(text + at, size - at)) < size;) text[at] = '?';
}

void sl_status_set(sl_status *st, sl_code code, const char *format, ...) {
    char text[sizeof st->text]; /* an argument may be st->text itself */
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    mask_invalid_bytes(text);
    memcpy(st->text, text, strlen(text) + 1);
    st->code = code;
}

sl_code sl_context(sl_status *st, const char *format, ...) {
    char what[sizeof st->text / 2];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(what, sizeof what, format, arguments);
    va_end(arguments);
    sl_status_set(st, st->code, "%s: %s", what, st->text);
    return st->code;
}
