/* A stream's state, and how its parts keep their order.
 *
 * Each station up to the last stateful one takes a stream's parts in the order of their tickets. A
 * part has its place in the next ring from then on, so none waits for one that could find no room.
 *
 * Later messages do not wait for earlier ones to succeed: they go on from `current`. If one fails,
 * those behind it are run again from `committed`. */
#pragma once

#include "scheduler/flight.h"

/* A stream at one station. */
typedef struct {
    uint64_t next_ticket; /* the station's chooser's */
    double full_ns;       /* likewise: when a rate limit will have its whole burst again */
    atomic_int running;   /* parts in a batch; while there are any, it alone has the memories */
    size_t runner;        /* scratch for that batch's scan */
} sl_gate;

struct sl_stream {
    sl_gate *gates;     /* as the plan's ordered stages */
    sl_memory *current; /* as the plan's memories */
    _Atomic int64_t parts_out;

    /* The loop's. */
    struct sl_lane *lane; /* NULL once only the notice of a reset is left */
    sl_memory *committed;
    sl_flights flights; /* not yet settled, in order */
    sl_flight *sending; /* the first of them with parts to send */
    uint64_t tickets, last_turn;
    uint64_t number;  /* of its last request, where those have one */
    int64_t airborne; /* flights that have begun and not landed */
    bool rewinding;   /* it sends nothing until those have */
    bool lost;        /* its next message is told so */
    bool outdated;    /* it is lost because a reload took its plan away */
    bool stalled;     /* it has as many parts out as it may */
    TAILQ_ENTRY(sl_stream) stall_link;

    sl_client *client; /* NULL once no key leads here */
    struct sl_stream *next_of_client, **place_in_client;
    struct sl_stream_list *resting_in;
    TAILQ_ENTRY(sl_stream) rest_link;
    int64_t idle_since_ns, bytes;
    size_t key_size;
    char key[];
};

typedef TAILQ_HEAD(sl_stream_list, sl_stream) sl_stream_list;

/* On a worker, in the stream's order: notes what memory `index` holds after this part. NULL leaves
 * it as it is. */
static inline void sl_part_remember(const sl_part *part, int index, const sl_memory *after) {
    sl_memory *current = &part->stream->current[index];
    if (after) sl_memory_assign(current, after);
    if (sl_part_is_last(part)) sl_memory_assign(&part->flight->memories[index], current);
}

static inline sl_code sl_stream_was_reset_since(sl_status *st, const char *cause) {
    return sl_fail(st, SL_STREAM_RESET,
                   "the stream %s, so its state was reset; this message was not run, and the next "
                   "one begins the stream anew",
                   cause);
}

static inline sl_code sl_stream_was_reset(sl_status *st) {
    return sl_stream_was_reset_since(st, "lost a message or was idle too long");
}
