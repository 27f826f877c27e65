/* Commits a stream's state as its messages succeed, and goes back when one does not. On the loop.
 */
#pragma once

#include "scheduler/streams.h"

/* Takes a stream's flight that has landed. Gives those that are now final, in order, as a list by
 * next_landed; they no longer belong to the stream. */
sl_flight *sl_stream_settle(sl_stream_table *table, sl_flight *flight);
