#include "io/rpc/outbox.h"

#include "engine/status.h"

enum { LARGEST_COPY = 16 << 10 };

static void clear_batch(sl_rpc_outbox_batch *batch) {
    SL_EACH (splice, batch->splices) sl_buffer_release(splice->buffer);
    sl_free(batch->splices.items);
    sl_free(batch->bytes.items);
    *batch = (sl_rpc_outbox_batch){0};
}

static int append(void *context, const char *data, size_t size) {
    sl_rpc_outbox *outbox = context;
    if (!sl_bytes_append(&outbox->filling.bytes, data, size)) outbox->failed = true;
    outbox->filling.size += (int64_t)size;
    return 0;
}

msgpack_packer sl_rpc_outbox_packer(sl_rpc_outbox *outbox) {
    return (msgpack_packer){outbox, append};
}

void sl_rpc_outbox_add(sl_rpc_outbox *outbox, sl_buffer *buffer) {
    sl_rpc_outbox_batch *batch = &outbox->filling;
    if (buffer->bytes <= LARGEST_COPY) {
        append(outbox, buffer->data, buffer->bytes);
    } else if (sl_array_push(&batch->splices, (sl_splice){batch->bytes.count, buffer})) {
        sl_buffer_retain(buffer);
        batch->size += (int64_t)buffer->bytes;
    } else {
        outbox->failed = true;
    }
}

static void on_written(uv_write_t *write, int status) {
    sl_rpc_outbox *outbox = SL_CONTAINER_OF(write, sl_rpc_outbox, write);
    clear_batch(&outbox->sending);
    outbox->sent(outbox, status);
}

/* Fills up to two pieces for each splice and one more, and returns how many. */
static unsigned list_pieces(const sl_rpc_outbox_batch *batch, uv_buf_t pieces[]) {
    unsigned count = 0;
    size_t from = 0;
    for (size_t i = 0; i <= batch->splices.count; i++) {
        const sl_splice *splice = i < batch->splices.count ? &batch->splices.items[i] : NULL;
        size_t to = splice ? splice->at : batch->bytes.count;
        if (to > from)
            pieces[count++] = (uv_buf_t){.base = batch->bytes.items + from, .len = to - from};
        if (splice)
            pieces[count++] =
                (uv_buf_t){.base = splice->buffer->data, .len = splice->buffer->bytes};
        from = to;
    }
    return count;
}

int sl_rpc_outbox_flush(sl_rpc_outbox *outbox) {
    if (outbox->failed) return UV_ENOMEM;
    if (outbox->sending.size || !outbox->filling.size) return 0;
    uv_buf_t *pieces = sl_calloc(2 * outbox->filling.splices.count + 1, sizeof *pieces);
    if (!pieces) return UV_ENOMEM;
    outbox->sending = outbox->filling;
    outbox->filling = (sl_rpc_outbox_batch){0};
    unsigned count = list_pieces(&outbox->sending, pieces);
    int error = uv_write(&outbox->write, outbox->stream, pieces, count, on_written);
    sl_free(pieces);
    return error;
}

void sl_rpc_outbox_deinit(sl_rpc_outbox *outbox) {
    clear_batch(&outbox->filling);
    clear_batch(&outbox->sending);
}
