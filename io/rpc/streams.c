#include "io/rpc/streams.h"

#include <string.h>

#include "engine/alloc.h"

/* A connection's share bounds the entries, so the table never grows. */
enum { BUCKETS = 256 };

struct sl_streams {
    size_t count;
    sl_stream_place *buckets[BUCKETS];
};

/* The link to the stream's last place, or the NULL one where it belongs. */
static sl_stream_place **find(sl_streams *streams, const sl_stream_key *key) {
    uint32_t hash = 2166136261u; /* FNV-1a */
    for (size_t i = 0; i < key->size; i++) hash = (hash ^ (uint8_t)key->bytes[i]) * 16777619u;
    sl_stream_place **link = &streams->buckets[hash % BUCKETS];
    while (*link && ((*link)->key.size != key->size ||
                     memcmp((*link)->key.bytes, key->bytes, key->size) != 0))
        link = &(*link)->chain;
    return link;
}

bool sl_streams_join(sl_streams **streams, sl_stream_place *place) {
    if (!*streams) *streams = sl_calloc(1, sizeof **streams);
    if (!*streams) return false;
    sl_stream_place **link = find(*streams, &place->key), *last = *link;
    place->first = !last;
    if (last) {
        last->behind = place;
        place->chain = last->chain;
    } else {
        (*streams)->count++;
    }
    *link = place;
    return true;
}

sl_stream_place *sl_streams_leave(sl_streams **streams, sl_stream_place *place) {
    if (place->behind) {
        place->behind->first = true;
        return place->behind;
    }
    *find(*streams, &place->key) = place->chain;
    if (--(*streams)->count == 0) {
        sl_free(*streams);
        *streams = NULL;
    }
    return NULL;
}
