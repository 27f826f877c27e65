/* Reads a message's stream key before the message is parsed. */
#pragma once

#include "io/rpc/decode.h"

/* `parameters` are a scanned message's inputs and options. The key is empty unless they hold a
 * valid one. */
void sl_peek_stream(const char *parameters, sl_stream_key *out_key);
