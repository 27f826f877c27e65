/* A real server of the fixtures' pipelines inside a target, on Unix sockets in the scratch folder.
 * It lasts as long as the process, and runs only during sl_fuzz_converse. */
#pragma once

#include "io/net/address.h"
#include "io/net/bytes.h"
#include "tests/fuzz/fuzz.h"

typedef enum { SL_FUZZ_SOCKET, SL_FUZZ_HTTP } sl_fuzz_transport;

void sl_fuzz_serve(sl_fuzz_transport transport);

/* Sends the bytes on a new connection, in pieces of at most piece_bytes, and gives all that comes
 * back until the server ends it. The caller clears that. */
sl_bytes sl_fuzz_converse(sl_string bytes, size_t piece_bytes);
