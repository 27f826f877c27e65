/* Between our settings and messages, and those of libnats. */
#pragma once

#include <nats/nats.h>

#include "io/nats/link.h"

/* Sets the servers, the credentials and TLS. */
sl_code sl_nats_configure(natsOptions *options, const sl_nats_access *access, sl_status *st);
/* Why this thread's last call of the library failed. */
sl_text sl_nats_reason(natsStatus status);

/* NULL without memory. */
sl_nats_message *sl_nats_adopt(natsMsg *native);
natsStatus sl_nats_publish(natsConnection *connection, const sl_nats_letter *letter);
