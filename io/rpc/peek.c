#include "io/rpc/peek.h"

#include "io/rpc/object.h"
#include "io/rpc/scan.h"

static bool holds_values(sl_header header) {
    return header.kind == SL_HEADER_LIST || header.kind == SL_HEADER_MAP;
}

static const char *skip_value(const char *at) {
    for (uint64_t owed = 1; owed > 0; owed--) {
        sl_header header = sl_header_read(at);
        at += header.size + header.body;
        if (holds_values(header)) owed += header.number;
    }
    return at;
}

static void read_key(sl_string entry, sl_stream_key *out_key) {
    sl_status st;
    msgpack_object pair[2];
    msgpack_zone zone;
    if (sl_unpack(entry, pair, 2, &zone, &st) != SL_OK) return;
    const msgpack_object options = {MSGPACK_OBJECT_MAP,
                                    {.map = {1, &(msgpack_object_kv){pair[0], pair[1]}}}};
    bool ends;
    if (sl_decode_stream(&options, out_key, &ends, &st) != SL_OK) out_key->size = 0;
    msgpack_zone_destroy(&zone);
}

void sl_peek_stream(const char *parameters, sl_stream_key *out_key) {
    const char *at = skip_value(parameters);
    const sl_header options = sl_header_read(at);
    at += options.size;
    out_key->size = 0;
    for (uint64_t i = 0; options.kind == SL_HEADER_MAP && i < options.number; i += 2) {
        const char *entry = at, *value = skip_value(entry);
        const sl_header name = sl_header_read(entry);
        at = skip_value(value);
        if (name.kind != SL_HEADER_STRING ||
            !sl_string_is((sl_string){entry + name.size, name.body}, "stream"))
            continue;
        if (!holds_values(sl_header_read(value)))
            read_key((sl_string){entry, (size_t)(at - entry)}, out_key);
        return;
    }
}
