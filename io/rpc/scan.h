/* Finds where MessagePack-RPC messages end in a stream of bytes, and checks them against limits.
 *
 * msgpack-c allocates for whatever a header claims, so it is only shown messages that passed here.
 * The scanner allocates nothing and looks at each byte at most once, however the stream is cut. */
#pragma once

#include "engine/status.h"
#include "io/net/limits.h"

enum { SL_MAX_NESTING = 32 }; /* the most that msgpack-c unpacks */

typedef enum {
    SL_HEADER_OTHER,
    SL_HEADER_NIL,
    SL_HEADER_NATURAL, /* an integer from 0 up, however it is encoded */
    SL_HEADER_STRING,
    SL_HEADER_LIST,
    SL_HEADER_MAP,
    SL_HEADER_INVALID,
} sl_header_kind;

/* The start of one value. */
typedef struct {
    sl_header_kind kind;
    size_t size;     /* of the header itself */
    uint64_t body;   /* bytes that follow it */
    uint64_t number; /* a natural's value, or how many values a list or map holds */
} sl_header;

/* The whole header must be there, as it is at any value of a scanned message. */
sl_header sl_header_read(const char *data);

typedef enum { SL_RPC_REQUEST, SL_RPC_REPLY, SL_RPC_NOTIFICATION } sl_rpc_kind;

typedef enum {
    SL_SCAN_MORE,    /* nothing to report yet */
    SL_SCAN_MESSAGE, /* a message within the limits ended */
    SL_SCAN_REFUSED, /* a message is over a limit; further calls skip the rest of it */
    SL_SCAN_FOREIGN, /* the bytes are not the protocol; do not call again */
} sl_scan_event;

/* Set the first two fields and zero the rest. */
typedef struct {
    const sl_message_limits *limits;
    sl_rpc_kind kind;

    /* Of the current message, or of the last one until the next begins. */
    struct {
        uint64_t id;
        uint64_t fields;  /* the length of its outer list */
        size_t head_size; /* its bytes up to the end of the id; 0 until that has been read */
        uint64_t size, values;
        bool refused;
    } message;

    uint64_t owed_values, owed_bytes;
    int headers_read; /* counted up to the id */
    int depth;
    uint64_t closes_at[SL_MAX_NESTING]; /* owed_values at the end of each open list or map */
    char partial[9];                    /* a header that was cut */
    size_t partial_size;
} sl_scanner;

/* Scans up to the next event or the end of a message. *st says why a message is refused. */
sl_scan_event sl_scan(sl_scanner *scanner, const char *data, size_t size, size_t *out_used,
                      sl_status *st);

/* Checks that the bytes are one value of any form, within the limits. */
sl_code sl_scan_whole(const char *data, size_t size, const sl_message_limits *limits,
                      sl_status *st);

static inline bool sl_scan_inside_message(const sl_scanner *scanner) {
    return scanner->owed_values || scanner->owed_bytes;
}
