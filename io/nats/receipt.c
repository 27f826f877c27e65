#include "io/nats/receipt.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/rpc/encode.h"

/* The reply subject is $JS.ACK. and these parts. Newer servers may put a domain and an account
 * before them, and more after. */
enum { STREAM, CONSUMER, DELIVERIES, SEQUENCE, DELIVERY, STORED, PENDING, PARTS };

bool sl_nats_receipt_read(const sl_nats_message *message, sl_nats_receipt *out_receipt) {
    static const char start[] = "$JS.ACK.";
    const char *at = message->letter.reply, *all[PARTS + 2], **parts = all;
    if (strncmp(at, start, strlen(start)) != 0) return false;
    size_t count = 0;
    for (at += strlen(start) - 1; at && count < SL_COUNT_OF(all); at = strchr(at, '.'))
        all[count++] = ++at;
    if (count == SL_COUNT_OF(all))
        parts += 2;
    else if (count != PARTS)
        return false;
    sl_nats_receipt *r = out_receipt;
    r->stream = (sl_string){parts[STREAM], strcspn(parts[STREAM], ".")};
    r->sequence = strtoull(parts[SEQUENCE], NULL, 10);
    r->stored_ns = strtoull(parts[STORED], NULL, 10);
    r->deliveries = strtoull(parts[DELIVERIES], NULL, 10);
    const char *name = sl_nats_header_of(message, "job");
    if (!name) name = sl_nats_header_of(message, "Nats-Msg-Id");
    if (name && *name)
        snprintf(r->name, sizeof r->name, "%.*s", (int)strcspn(name, "\r\n"), name);
    else
        snprintf(r->name, sizeof r->name, "%.*s.%" PRIu64, (int)r->stream.size, r->stream.data,
                 r->sequence);
    return true;
}

sl_buffer *sl_nats_report(const sl_status *failure, const sl_nats_receipt *receipt,
                          const sl_nats_message *message, bool quoted) {
    sl_packing packing;
    msgpack_packer *packer = sl_packing_begin(&packing);
    msgpack_pack_map(packer, quoted ? 5 : 4);
    sl_pack_text(packer, "error");
    sl_pack_error(packer, failure);
    sl_pack_text(packer, "subject");
    sl_pack_text(packer, message->letter.subject);
    sl_pack_text(packer, "stream");
    msgpack_pack_str_with_body(packer, receipt->stream.data, receipt->stream.size);
    sl_pack_text(packer, "sequence");
    msgpack_pack_uint64(packer, receipt->sequence);
    if (quoted) {
        sl_pack_text(packer, "payload");
        msgpack_pack_bin_with_body(packer, message->letter.payload.data,
                                   message->letter.payload.size);
    }
    return sl_packing_end(&packing);
}
