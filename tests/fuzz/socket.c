/* What a client sends on one connection of the socket protocol, through a real server to its
 * replies. The first byte says in what pieces it arrives. */
#include <msgpack.h>

#include "engine/utf8.h"
#include "tests/fuzz/serving.h"

static bool is_text(const msgpack_object *object, const char *text) {
    return object->type == MSGPACK_OBJECT_STR &&
           sl_string_is((sl_string){object->via.str.ptr, object->via.str.size}, text);
}

/* A notification, or a reply with either a result or an error that blames the request. */
static void check_message(const msgpack_object *message) {
    SL_REQUIRE(message->type == MSGPACK_OBJECT_ARRAY);
    const msgpack_object_array *fields = &message->via.array;
    SL_REQUIRE(fields->size >= 3 && fields->size + fields->ptr[0].via.u64 == 5);
    if (fields->size == 3 || fields->ptr[2].type == MSGPACK_OBJECT_NIL) return;
    SL_REQUIRE(fields->ptr[2].type == MSGPACK_OBJECT_MAP);
    SL_REQUIRE(fields->ptr[3].type == MSGPACK_OBJECT_NIL);
    const msgpack_object_kv *error = fields->ptr[2].via.map.ptr;
    SL_REQUIRE(is_text(&error[0].key, "code") && !is_text(&error[0].val, "internal"));
    SL_REQUIRE(sl_utf8_valid(error[1].val.via.str.ptr, error[1].val.via.str.size));
}

void sl_fuzz_prepare(void) { sl_fuzz_serve(SL_FUZZ_SOCKET); }

void sl_fuzz_one(sl_string input) {
    unsigned pieces = sl_fuzz_byte(&input) % 8 + 1;
    sl_bytes replies = sl_fuzz_converse(input, input.size / pieces + 1);
    msgpack_unpacked unpacked;
    msgpack_unpacked_init(&unpacked);
    for (size_t at = 0; at < replies.count; check_message(&unpacked.data))
        SL_REQUIRE(msgpack_unpack_next(&unpacked, replies.items, replies.count, &at) ==
                   MSGPACK_UNPACK_SUCCESS);
    msgpack_unpacked_destroy(&unpacked);
    sl_bytes_clear(&replies);
}
