/* One HTTP request, through a real server to its reply. The input is "METHOD PATH", a line with one
 * more header or none, and the body. In a body that starts with a brace, a zero byte parts the
 * JSON from binary tensors. The lengths are added here. */
#include <jansson.h>
#include <string.h>

#include "tests/fuzz/serving.h"

static void add(sl_bytes *request, sl_string text) {
    SL_REQUIRE(sl_bytes_append(request, text.data, text.size));
}

static void add_word(sl_bytes *request, const char *text) {
    add(request, (sl_string){text, strlen(text)});
}

static sl_bytes make_request(sl_string input) {
    sl_bytes request = {0};
    add(&request, sl_fuzz_until(&input, '\n'));
    add_word(&request, " HTTP/1.1\r\nHost: localhost\r\n");
    sl_string header = sl_fuzz_until(&input, '\n');
    add(&request, header);
    if (header.size > 0) add_word(&request, "\r\n");
    add_word(&request, "Connection: close\r\n");

    sl_text lengths = {""};
    sl_string json = {input.data, 0};
    if (input.size > 0 && *input.data == '{') json = sl_fuzz_until(&input, 0);
    if (json.size > 0 && input.size > 0)
        sl_text_append(&lengths, "Inference-Header-Content-Length: %zu\r\n", json.size);
    sl_text_append(&lengths, "Content-Length: %zu\r\n\r\n", json.size + input.size);
    add_word(&request, lengths.text);
    add(&request, json);
    add(&request, input);
    return request;
}

static bool has(sl_string text, const char *part) {
    return memmem(text.data, text.size, part, strlen(part)) != NULL;
}

/* It never blames the server, and what it calls JSON is. */
static void check_reply(sl_string reply) {
    const char *end = memmem(reply.data, reply.size, "\r\n\r\n", 4);
    SL_REQUIRE(end);
    sl_string head = {reply.data, (size_t)(end + 4 - reply.data)};
    SL_REQUIRE(!has(head, " 500 Internal"));
    if (!has(head, "application/json") || head.size == reply.size) return;
    /* A line that ends the headers early makes two requests, so another reply may follow. */
    size_t flags =
        JSON_ALLOW_NUL | JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL | JSON_DISABLE_EOF_CHECK;
    json_t *json = json_loadb(end + 4, reply.size - head.size, flags, NULL);
    SL_REQUIRE(json);
    json_decref(json);
}

void sl_fuzz_prepare(void) { sl_fuzz_serve(SL_FUZZ_HTTP); }

void sl_fuzz_one(sl_string input) {
    sl_bytes request = make_request(input);
    sl_bytes reply = sl_fuzz_converse((sl_string){request.items, request.count}, request.count);
    /* libmicrohttpd answers nothing to some lines that are not HTTP. */
    if (reply.count > 0) check_reply((sl_string){reply.items, reply.count});
    sl_bytes_clear(&reply);
    sl_bytes_clear(&request);
}
