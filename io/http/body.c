#include "io/http/body.h"

#include <inttypes.h>
#include <zlib.h>

enum {
    MOST_INFLATION = 1032, /* deflate's highest ratio */
    INFLATE_STEP = 64 << 10,
    GZIP_OR_ZLIB = MAX_WBITS + 32,
    /* jansson takes some 40 bytes for a number, 90 for a string and 240 for an object. */
    VALUE_BYTES = 128,
};

int64_t sl_body_bound(const sl_body *body, const sl_message_limits *limits) {
    int64_t sent = (int64_t)body->bytes.count;
    int64_t size = body->compressed ? SL_MIN(sent * MOST_INFLATION, limits->max_bytes) : sent;
    int64_t json = body->json_bytes == SL_ALL_JSON ? size : SL_MIN(size, body->json_bytes);
    return size + json + SL_MIN(json / 2, limits->max_values) * VALUE_BYTES;
}

static sl_code inflate_all(z_stream *stream, const sl_bytes *packed, sl_bytes *plain,
                           sl_http_call *call) {
    const char *end = packed->items + packed->count;
    stream->next_in = (Bytef *)packed->items;
    for (;;) {
        if (!sl_array_reserve(plain, plain->count + INFLATE_STEP))
            return sl_no_memory(&call->failure);
        stream->avail_in = (uInt)SL_MIN(end - (const char *)stream->next_in, INT32_MAX);
        stream->next_out = (Bytef *)plain->items + plain->count;
        stream->avail_out = INFLATE_STEP;
        int result = inflate(stream, Z_NO_FLUSH);
        plain->count += INFLATE_STEP - stream->avail_out;
        if ((int64_t)plain->count > call->limits->max_bytes)
            return sl_call_fail(call, SL_TOO_LARGE,
                                "decompressed, the body is larger than the limit of %s",
                                sl_size_text(call->limits->max_bytes).text);
        if (result == Z_STREAM_END && (const char *)stream->next_in == end) return SL_OK;
        if (result == Z_STREAM_END) result = inflateReset(stream); /* gzip may have more members */
        if (result != Z_OK)
            return sl_call_fail(call, SL_INVALID_INPUT, "cannot decompress the body: %s",
                                stream->msg ? stream->msg : "it ends too soon");
    }
}

static sl_code decompress(sl_body *body, sl_http_call *call) {
    z_stream stream = {0};
    sl_bytes plain = {0};
    if (inflateInit2(&stream, GZIP_OR_ZLIB) != Z_OK) return sl_no_memory(&call->failure);
    sl_code code = inflate_all(&stream, &body->bytes, &plain, call);
    inflateEnd(&stream);
    sl_bytes_clear(&body->bytes);
    body->bytes = plain;
    body->compressed = false;
    return code;
}

/* Counts what the parser would allocate for, keys included, and leaves the syntax to it. */
static sl_code check_limits(sl_string text, sl_http_call *call, int64_t *out_values) {
    const sl_message_limits *limits = call->limits;
    int64_t values = 1, depth = 0;
    for (size_t at = 0; at < text.size; at++) {
        switch (text.data[at]) {
        case '"':
            for (at++; at < text.size && text.data[at] != '"'; at++) at += text.data[at] == '\\';
            continue;
        case ']':
        case '}': depth--; continue;
        case '[':
        case '{': depth++; break;
        case ',':
        case ':': break;
        default: continue;
        }
        if (++values > limits->max_values)
            return sl_call_fail(call, SL_TOO_LARGE,
                                "the JSON has more than %" PRId64
                                " values; send fewer, or binary tensors",
                                limits->max_values);
        if (depth > limits->max_nesting)
            return sl_call_fail(call, SL_TOO_LARGE, "the JSON is nested more than %" PRId64 " deep",
                                limits->max_nesting);
    }
    *out_values = values;
    return SL_OK;
}

static sl_code parse(sl_string text, sl_body *body, sl_http_call *call) {
    if (text.size >= 3 && memcmp(text.data, "\xEF\xBB\xBF", 3) == 0)
        text = (sl_string){text.data + 3, text.size - 3};
    int64_t values;
    SL_TRY(check_limits(text, call, &values));
    json_error_t error;
    call->json = json_loadb(text.data, text.size, JSON_ALLOW_NUL | JSON_DECODE_ANY, &error);
    body->tree_bytes = (int64_t)text.size + values * VALUE_BYTES;
    if (!call->json)
        return sl_call_fail(call, SL_INVALID_INPUT,
                            "the body is not valid JSON in UTF-8: line %d, column %d: %s",
                            error.line, error.column, error.text);
    if (json_is_object(call->json)) return SL_OK;
    return sl_call_fail(call, SL_INVALID_INPUT, "the body must be a JSON object");
}

sl_code sl_body_read(sl_body *body, sl_http_call *call) {
    if (body->bytes.count > 0 && body->compressed) SL_TRY(decompress(body, call));
    size_t size = body->bytes.count,
           json_size = body->json_bytes == SL_ALL_JSON ? size : (size_t)body->json_bytes;
    if (size == 0)
        return sl_call_fail(call, SL_INVALID_INPUT, "the body is empty; expected %s",
                            body->json_bytes ? "a JSON object" : "a file");
    if (json_size > size)
        return sl_call_fail(call, SL_INVALID_INPUT,
                            "Inference-Header-Content-Length is %zu, but the body has %zu bytes",
                            json_size, size);
    call->json_bytes = (int64_t)json_size;
    call->binary = (sl_string){body->bytes.items + json_size, size - json_size};
    return json_size ? parse((sl_string){body->bytes.items, json_size}, body, call) : SL_OK;
}
