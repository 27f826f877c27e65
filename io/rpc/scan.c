#include "io/rpc/scan.h"

#include <inttypes.h>
#include <string.h>

#include "engine/units.h"

/* A request has four fields. One with a few more or fewer can still be told what is wrong. */
enum { LEAST_FIELDS = 2, MOST_FIELDS = 15 };

typedef enum { FIXED, UNSIGNED, SIGNED, SIZED, TEXT, LIST, MAP, UNUSED } family;

/* Formats 0xc0 to 0xdf: the width of the number after the first byte, and the fixed body. */
static const struct {
    uint8_t family, width, body;
} formats[32] = {
    {FIXED, 0, 0},    {UNUSED, 0, 0},   {FIXED, 0, 0},    {FIXED, 0, 0},    /* nil, -, booleans */
    {SIZED, 1, 0},    {SIZED, 2, 0},    {SIZED, 4, 0},                      /* bin */
    {SIZED, 1, 1},    {SIZED, 2, 1},    {SIZED, 4, 1},                      /* ext */
    {FIXED, 0, 4},    {FIXED, 0, 8},                                        /* float */
    {UNSIGNED, 1, 0}, {UNSIGNED, 2, 0}, {UNSIGNED, 4, 0}, {UNSIGNED, 8, 0}, /* uint */
    {SIGNED, 1, 0},   {SIGNED, 2, 0},   {SIGNED, 4, 0},   {SIGNED, 8, 0},   /* int */
    {FIXED, 0, 2},    {FIXED, 0, 3},    {FIXED, 0, 5},                      /* fixext 1 to 4 */
    {FIXED, 0, 9},    {FIXED, 0, 17},                                       /* fixext 8 and 16 */
    {TEXT, 1, 0},     {TEXT, 2, 0},     {TEXT, 4, 0},                       /* str */
    {LIST, 2, 0},     {LIST, 4, 0},     {MAP, 2, 0},      {MAP, 4, 0},
};

static size_t header_size(const char *data) {
    uint8_t code = (uint8_t)data[0];
    return code >= 0xc0 && code < 0xe0 ? 1u + formats[code - 0xc0].width : 1;
}

sl_header sl_header_read(const char *data) {
    const uint8_t *bytes = (const uint8_t *)data;
    uint8_t code = bytes[0];
    if (code < 0x80) return (sl_header){SL_HEADER_NATURAL, 1, .number = code};
    if (code < 0x90) return (sl_header){SL_HEADER_MAP, 1, .number = UINT64_C(2) * (code & 15)};
    if (code < 0xa0) return (sl_header){SL_HEADER_LIST, 1, .number = code & 15};
    if (code < 0xc0) return (sl_header){SL_HEADER_STRING, 1, .body = code & 31};
    if (code == 0xc0) return (sl_header){SL_HEADER_NIL, 1};
    if (code >= 0xe0) return (sl_header){SL_HEADER_OTHER, 1};

    size_t size = header_size(data);
    uint64_t number = 0;
    for (size_t i = 1; i < size; i++) number = number << 8 | bytes[i];
    switch (formats[code - 0xc0].family) {
    case SIGNED:
        return (sl_header){bytes[1] & 0x80 ? SL_HEADER_OTHER : SL_HEADER_NATURAL, size, 0, number};
    case UNSIGNED: return (sl_header){SL_HEADER_NATURAL, size, .number = number};
    case TEXT: return (sl_header){SL_HEADER_STRING, size, .body = number};
    case LIST: return (sl_header){SL_HEADER_LIST, size, .number = number};
    case MAP: return (sl_header){SL_HEADER_MAP, size, .number = 2 * number};
    case UNUSED: return (sl_header){SL_HEADER_INVALID, size};
    default: return (sl_header){SL_HEADER_OTHER, size, .body = number + formats[code - 0xc0].body};
    }
}

/* Takes the next header, or keeps what there is of it and returns false. */
static bool take_header(sl_scanner *s, const char **at, const char *end, sl_header *out_header) {
    size_t size = header_size(s->partial_size ? s->partial : *at);
    size_t taken = SL_MIN(size - s->partial_size, (size_t)(end - *at));
    const char *start = *at;
    *at += taken;
    if (taken < size) {
        memcpy(s->partial + s->partial_size, start, taken);
        s->partial_size += taken;
        if (s->partial_size < size) return false;
        s->partial_size = 0;
        start = s->partial;
    }
    *out_header = sl_header_read(start);
    return true;
}

/* Every message starts as [kind, id, ... */
static bool fits_envelope(sl_scanner *s, const sl_header *header) {
    switch (s->headers_read++) {
    case 0:
        s->message.fields = header->number;
        return header->kind == SL_HEADER_LIST && header->number >= LEAST_FIELDS &&
               header->number <= MOST_FIELDS;
    case 1: return header->kind == SL_HEADER_NATURAL && header->number == s->kind;
    default:
        s->message.id = header->number;
        s->message.head_size = s->message.size + header->size;
        return header->kind == SL_HEADER_NATURAL;
    }
}

/* Adds what a header claims. Framing needs only the two totals, so that a refused message can be
 * skipped however deep it is. */
static void count_header(sl_scanner *s, const sl_header *header) {
    bool opens = header->kind == SL_HEADER_LIST || header->kind == SL_HEADER_MAP;
    uint64_t inside = opens ? header->number : 0;
    if (!s->message.refused) {
        while (s->depth > 0 && s->closes_at[s->depth - 1] == s->owed_values) s->depth--;
        if (opens && s->depth < SL_MAX_NESTING) s->closes_at[s->depth] = s->owed_values - 1;
        s->depth += opens;
        s->message.size += header->size + header->body;
        s->message.values += inside;
    }
    s->owed_values = SL_MIN(s->owed_values - 1 + inside, (uint64_t)INT64_MAX);
    s->owed_bytes = header->body;
}

static sl_code check_limits(const sl_scanner *s, sl_status *st) {
    const sl_message_limits *limits = s->limits;
    if (s->message.values > (uint64_t)limits->max_values)
        return sl_fail(st, SL_TOO_LARGE,
                       "the message holds at least %" PRIu64 " values, and the limit is %" PRId64
                       "; send numbers as a tensor, whose data is one value",
                       s->message.values, limits->max_values);
    uint64_t least_size = s->message.size + s->owed_values;
    if (least_size > (uint64_t)limits->max_bytes)
        return sl_fail(st, SL_TOO_LARGE,
                       "the message has at least %" PRIu64 " bytes, and the limit is %s",
                       least_size, sl_size_text(limits->max_bytes).text);
    if (s->depth > limits->max_nesting)
        return sl_fail(st, SL_TOO_LARGE,
                       "the message nests lists and maps deeper than the limit of %" PRId64,
                       limits->max_nesting);
    return SL_OK;
}

static sl_scan_event scan_value(sl_scanner *s, const char **at, const char *end, sl_status *st) {
    sl_header header;
    if (!take_header(s, at, end, &header)) return SL_SCAN_MORE;
    if (header.kind == SL_HEADER_INVALID) return SL_SCAN_FOREIGN;
    if (!s->message.head_size && !fits_envelope(s, &header)) return SL_SCAN_FOREIGN;
    count_header(s, &header);
    /* A refusal waits for the id, at most three headers in, so that it can be answered. */
    if (s->message.refused || !s->message.head_size || check_limits(s, st) == SL_OK)
        return SL_SCAN_MORE;
    s->message.refused = true;
    return SL_SCAN_REFUSED;
}

static void begin_message(sl_scanner *s) {
    memset(&s->message, 0, sizeof s->message);
    s->message.values = s->owed_values = 1;
    s->headers_read = s->depth = 0;
}

sl_scan_event sl_scan(sl_scanner *s, const char *data, size_t size, size_t *out_used,
                      sl_status *st) {
    const char *at = data, *end = data + size;
    sl_scan_event event = SL_SCAN_MORE;
    if (size > 0 && !sl_scan_inside_message(s)) begin_message(s);
    while (at < end && event == SL_SCAN_MORE) {
        if (!s->owed_bytes) event = scan_value(s, &at, end, st);
        size_t passed = SL_MIN(s->owed_bytes, (size_t)(end - at));
        at += passed;
        s->owed_bytes -= passed;
        if (sl_scan_inside_message(s)) continue;
        if (event == SL_SCAN_MORE && !s->message.refused) event = SL_SCAN_MESSAGE;
        break;
    }
    *out_used = (size_t)(at - data);
    return event;
}

sl_code sl_scan_whole(const char *data, size_t size, const sl_message_limits *limits,
                      sl_status *st) {
    sl_scanner s = {limits};
    begin_message(&s);
    s.message.head_size = 1; /* as if the envelope had been read */
    size_t used = 0;
    const sl_scan_event event = size ? sl_scan(&s, data, size, &used, st) : SL_SCAN_MORE;
    if (event == SL_SCAN_REFUSED) return st->code;
    if (event == SL_SCAN_MESSAGE && used == size) return SL_OK;
    return sl_fail(st, SL_INVALID_INPUT,
                   "expected the inputs as one MessagePack map; JSON is read only over HTTP");
}
