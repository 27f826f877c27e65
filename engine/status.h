/* How every fallible call reports failure. The caller owns the status, so failing never allocates.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SL_PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))
#define SL_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define SL_MIN(a, b) ((a) < (b) ? (a) : (b))
#define SL_MAX(a, b) ((a) > (b) ? (a) : (b))
#define SL_CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

typedef enum {
    SL_OK,
    SL_INVALID_INPUT, /* a wrong request, config, model or input file */
    SL_NOT_FOUND,
    SL_TOO_LARGE,
    SL_OVERLOADED,
    SL_DEADLINE,
    SL_DROPPED,
    SL_STREAM_RESET,
    SL_UNAUTHENTICATED,
    SL_UNAVAILABLE,
    SL_INTERNAL,
    SL_UNSUPPORTED, /* valid, but not implemented */
    SL_NO_MEMORY,
    SL_IO,
} sl_code;

enum { SL_WIRE_CODES = SL_INTERNAL + 1 };

typedef struct {
    sl_code code;
    char text[400]; /* never ends inside a UTF-8 sequence */
} sl_status;

/* The last three codes travel as SL_INVALID_INPUT, SL_OVERLOADED and SL_INTERNAL. */
sl_code sl_code_on_wire(sl_code code);
const char *sl_code_name(sl_code code); /* on the wire */

void sl_status_set(sl_status *st, sl_code code, const char *format, ...) SL_PRINTF(3, 4);

/* Puts "what: " before the text of a failed status and returns its code. */
sl_code sl_context(sl_status *st, const char *format, ...) SL_PRINTF(2, 3);

static inline sl_code sl_code_itself(sl_code code) { return code; }

/* Fills *st and returns code; a macro, so that analysers see which code comes back. */
#define sl_fail(st, code, ...) (sl_status_set(st, code, __VA_ARGS__), sl_code_itself(code))
#define sl_no_memory(st) sl_fail(st, SL_NO_MEMORY, "out of memory")

/* Returns from the calling function unless the call succeeds. */
#define SL_TRY(call)                                                                               \
    do {                                                                                           \
        sl_code tried_ = (call);                                                                   \
        if (tried_ != SL_OK) return tried_;                                                        \
    } while (0)
