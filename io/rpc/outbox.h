/* Gathers outgoing messages so that many leave in one write. An empty one holds no memory. */
#pragma once

#include <msgpack.h>
#include <uv.h>

#include "engine/buffer.h"
#include "io/net/bytes.h"

typedef struct {
    size_t at; /* where in the batch's bytes it belongs */
    sl_buffer *buffer;
} sl_splice;

typedef struct {
    sl_bytes bytes;
    SL_ARRAY(sl_splice) splices; /* bodies too large to copy */
    int64_t size;                /* of both */
} sl_rpc_outbox_batch;

/* Set the first two fields and zero the rest. */
typedef struct sl_rpc_outbox {
    uv_stream_t *stream;
    void (*sent)(struct sl_rpc_outbox *outbox, int status); /* a write ended, with libuv's status */
    sl_rpc_outbox_batch filling, sending;
    bool failed; /* memory ran out, and the next flush says so */
    uv_write_t write;
} sl_rpc_outbox;

/* A packer that appends to the outbox. */
msgpack_packer sl_rpc_outbox_packer(sl_rpc_outbox *outbox);
/* Appends bytes that are packed already, by copying or retaining them. */
void sl_rpc_outbox_add(sl_rpc_outbox *outbox, sl_buffer *buffer);
/* Writes what has gathered, unless a write is under way. Returns 0 or libuv's error. */
int sl_rpc_outbox_flush(sl_rpc_outbox *outbox);
/* Once the stream is closed. */
void sl_rpc_outbox_deinit(sl_rpc_outbox *outbox);

static inline int64_t sl_rpc_outbox_size(const sl_rpc_outbox *outbox) {
    return outbox->filling.size + outbox->sending.size;
}
