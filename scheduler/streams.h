/* The open streams of all clients: finding them, bounding them, and ending them. Every function is
 * called on the loop. */
#pragma once

#include "engine/map.h"
#include "scheduler/lane.h"

typedef struct {
    int64_t max_count, max_bytes, idle_ns;
    int64_t bytes;
    sl_map by_key;
    sl_stream_list idle;    /* without flights, longest first */
    sl_stream_list notices; /* their state is gone, and they only wait to say so; oldest first */
} sl_stream_table;

/* On a zeroed table, whose limits the caller sets. */
void sl_stream_table_init(sl_stream_table *table);
/* Once no flight is left. */
void sl_stream_table_deinit(sl_stream_table *table);

/* Puts a request that may run last in its stream, which may be a new one. Fails with
 * SL_STREAM_RESET if the stream has lost a message, or SL_OVERLOADED if there is no room for
 * another. */
sl_code sl_stream_join(sl_stream_table *table, sl_lane *lane, sl_flight *flight, sl_status *st);
/* For a request that joins no stream. Fails with SL_STREAM_RESET, and ends the stream, if its key
 * leads to one that began on another plan. */
sl_code sl_stream_check_plan(sl_stream_table *table, const sl_lane *lane, const sl_request *request,
                             sl_status *st);
bool sl_stream_runs_in(const sl_stream_table *table, const sl_lane *lane, const sl_client *client,
                       sl_string key);
/* For a request that will not run. `lost` says that this is no fault of its own. */
void sl_stream_skip(sl_stream_table *table, sl_lane *lane, const sl_request *request, bool lost);
/* Counts what the stream's committed state holds; false if that has grown past the limit. */
bool sl_stream_weigh(sl_stream_table *table, sl_stream *stream);
/* After a stream's flights have changed. It may free the stream. */
void sl_stream_tidy(sl_stream_table *table, sl_stream *stream);

void sl_stream_table_forget(sl_stream_table *table, sl_client *client);
/* Resets a lane's streams, after the messages that they have among the `open` flights; returns how
 * many. */
size_t sl_stream_table_outdate(sl_stream_table *table, const sl_lane *lane, const sl_flights *open);
/* Frees the state of those that have been idle too long. */
void sl_stream_table_expire(sl_stream_table *table, int64_t now_ns);
/* When that is next due, or 0. */
int64_t sl_stream_table_due_ns(const sl_stream_table *table);
