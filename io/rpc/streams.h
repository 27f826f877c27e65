/* Keeps the replies of each stream in the order of its requests. */
#pragma once

#include "io/rpc/decode.h"

/* A request's place in its stream. Set the key and zero the rest. */
typedef struct sl_stream_place {
    sl_stream_key key;
    bool first;                     /* every earlier request of the stream has left */
    struct sl_stream_place *behind; /* the stream's next request */
    struct sl_stream_place *chain;
} sl_stream_place;

/* The last place of each stream. NULL is an empty table, and an emptied one becomes NULL. */
typedef struct sl_streams sl_streams;

/* Puts the place last in its stream; false if memory ran out. */
bool sl_streams_join(sl_streams **streams, sl_stream_place *place);
/* Removes a place that is first, and returns the one that now is, or NULL. */
sl_stream_place *sl_streams_leave(sl_streams **streams, sl_stream_place *place);
