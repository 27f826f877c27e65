/* What is known of a job apart from its inputs. */
#pragma once

#include "engine/buffer.h"
#include "engine/status.h"
#include "io/nats/message.h"

typedef struct {
    sl_string stream;
    uint64_t sequence, stored_ns, deliveries;
    /* What its sender knows it by: the header `job`, else its message id, else STREAM.SEQUENCE. */
    char name[257];
} sl_nats_receipt;

/* False unless JetStream has delivered the message. The receipt points into it. */
bool sl_nats_receipt_read(const sl_nats_message *message, sl_nats_receipt *out_receipt);
/* The payload for the error subject; if `quoted`, with the job's own. NULL without memory. */
sl_buffer *sl_nats_report(const sl_status *failure, const sl_nats_receipt *receipt,
                          const sl_nats_message *message, bool quoted);
