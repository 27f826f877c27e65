#include "scheduler/streams.h"

#include <inttypes.h>
#include <string.h>

#include "engine/alloc.h"

/* The client's address, the pipeline's number, which outlasts reloads, and the key. */
typedef struct {
    size_t size;
    char bytes[sizeof(void *) + sizeof(size_t) + SL_MAX_STREAM_KEY];
} full_key;

static void spell_key(const sl_lane *lane, const sl_client *client, sl_string key,
                      full_key *out_key) {
    char *end = mempcpy(out_key->bytes, (const void *)&client, sizeof(void *));
    end = mempcpy(end, &lane->pipeline, sizeof(size_t));
    end = mempcpy(end, key.data, SL_MIN(key.size, SL_MAX_STREAM_KEY));
    out_key->size = (size_t)(end - out_key->bytes);
}

static sl_stream *find(const sl_stream_table *table, const sl_lane *lane, const sl_client *client,
                       sl_string key) {
    if (!key.size || !client->streams) return NULL;
    full_key full;
    spell_key(lane, client, key, &full);
    return sl_map_get(&table->by_key, full.bytes, full.size);
}

void sl_stream_table_init(sl_stream_table *table) {
    TAILQ_INIT(&table->idle);
    TAILQ_INIT(&table->notices);
}

static void rest_in(sl_stream *stream, sl_stream_list *list) {
    if (stream->resting_in) TAILQ_REMOVE(stream->resting_in, stream, rest_link);
    stream->resting_in = list;
    if (list) TAILQ_INSERT_TAIL(list, stream, rest_link);
}

static void set_bytes(sl_stream_table *table, sl_stream *stream, int64_t bytes) {
    table->bytes += bytes - stream->bytes;
    stream->bytes = bytes;
}

static void unname(sl_stream_table *table, sl_stream *stream) {
    if (!stream->client) return;
    sl_map_remove(&table->by_key, stream->key, stream->key_size);
    *stream->place_in_client = stream->next_of_client;
    if (stream->next_of_client) stream->next_of_client->place_in_client = stream->place_in_client;
    stream->client = NULL;
    if (stream->lane) stream->lane->counters.streams--;
}

static void free_state(sl_stream_table *table, sl_stream *stream) {
    if (!stream->lane) return;
    sl_lane_pause(stream->lane, stream);
    for (int i = 0; i < 2 * stream->lane->plan->memory_count; i++)
        sl_tensor_release(&stream->current[i].kept);
    sl_free(stream->current);
    if (stream->client) stream->lane->counters.streams--;
    stream->lane = NULL;
    set_bytes(table, stream, 0);
}

void sl_stream_tidy(sl_stream_table *table, sl_stream *stream) {
    if (!TAILQ_EMPTY(&stream->flights)) {
        rest_in(stream, NULL);
    } else if (!stream->client) {
        rest_in(stream, NULL);
        free_state(table, stream);
        sl_free(stream);
    } else if (stream->lost) {
        free_state(table, stream);
        rest_in(stream, &table->notices);
    } else {
        stream->idle_since_ns = sl_now_ns();
        rest_in(stream, &table->idle);
    }
}

static void end(sl_stream_table *table, sl_stream *stream) {
    unname(table, stream);
    sl_stream_tidy(table, stream);
}

/* A committed state and a current one. */
static int64_t cost_of(int64_t state_bytes) {
    return sl_dim_add(NULL, sl_dim_mul(NULL, state_bytes, 2), sizeof(sl_stream));
}

static sl_code make_room(sl_stream_table *table, const sl_plan *plan, sl_status *st) {
    if ((int64_t)table->by_key.count >= table->max_count && !TAILQ_EMPTY(&table->notices))
        end(table, TAILQ_FIRST(&table->notices));
    if ((int64_t)table->by_key.count >= table->max_count)
        return sl_fail(st, SL_OVERLOADED,
                       "%" PRId64 " streams are open already; end some, or raise --max-streams",
                       table->max_count);
    if (cost_of(plan->stream_bytes) > table->max_bytes - table->bytes)
        return sl_fail(st, SL_OVERLOADED,
                       "the state of all streams may use %s; end some, or raise --memory",
                       sl_size_text(table->max_bytes).text);
    return SL_OK;
}

static sl_stream *create(sl_lane *lane, const full_key *key) {
    size_t memories = (size_t)lane->plan->memory_count;
    sl_stream *stream = sl_calloc(1, sizeof *stream + key->size);
    sl_memory *state = sl_calloc(1, 2 * memories * sizeof(sl_memory) +
                                        lane->plan->ordered_stages * sizeof(sl_gate));
    if (!stream || !state) {
        sl_free(stream);
        sl_free(state);
        return NULL;
    }
    stream->lane = lane;
    stream->current = state;
    stream->committed = state + memories;
    stream->gates = (sl_gate *)(state + 2 * memories);
    TAILQ_INIT(&stream->flights);
    stream->key_size = key->size;
    memcpy(stream->key, key->bytes, key->size);
    return stream;
}

static sl_code open_named(sl_stream_table *table, sl_lane *lane, sl_client *client,
                          const full_key *key, sl_stream **out_stream, sl_status *st) {
    if (!client->patient) SL_TRY(make_room(table, lane->plan, st));
    sl_stream *stream = create(lane, key);
    if (!stream) return sl_no_memory(st);
    if (!sl_map_put(&table->by_key, stream->key, stream->key_size, stream)) {
        sl_stream_tidy(table, stream);
        return sl_no_memory(st);
    }
    stream->client = client;
    stream->next_of_client = client->streams;
    stream->place_in_client = &client->streams;
    if (client->streams) client->streams->place_in_client = &stream->next_of_client;
    client->streams = *out_stream = stream;
    lane->counters.streams++;
    set_bytes(table, stream, cost_of(lane->plan->stream_bytes));
    return SL_OK;
}

static sl_code tell_of_reset(sl_stream_table *table, sl_stream *stream, sl_status *st) {
    bool outdated = stream->outdated || !stream->lost;
    end(table, stream);
    return outdated ? sl_stream_was_reset_since(st, "outlasted its plan after a reload")
                    : sl_stream_was_reset(st);
}

sl_code sl_stream_check_plan(sl_stream_table *table, const sl_lane *lane, const sl_request *request,
                             sl_status *st) {
    sl_stream *stream = find(table, lane, request->client, request->stream);
    if (!stream || stream->lane == lane || request->begins) return SL_OK;
    bool plain_notice = !stream->lane && !stream->outdated && lane->plan->ordered_stages > 0;
    return plain_notice ? SL_OK : tell_of_reset(table, stream, st);
}

bool sl_stream_runs_in(const sl_stream_table *table, const sl_lane *lane, const sl_client *client,
                       sl_string key) {
    const sl_stream *stream = find(table, lane, client, key);
    return stream && stream->lane == lane;
}

static void count_message(sl_stream *stream, const sl_request *request) {
    stream->lost |= request->number && request->number != stream->number + 1;
    stream->number = request->number;
}

sl_code sl_stream_join(sl_stream_table *table, sl_lane *lane, sl_flight *flight, sl_status *st) {
    sl_request *request = flight->request;
    full_key key;
    key.size = 0;
    if (request->stream.size) spell_key(lane, request->client, request->stream, &key);
    request->ends |= key.size == 0;
    sl_stream *stream = key.size ? sl_map_get(&table->by_key, key.bytes, key.size) : NULL;
    if (stream && request->begins) {
        end(table, stream);
        stream = NULL;
    }
    if (!stream && request->continues && lane->plan->memory_count > 0)
        return sl_fail(st, SL_INVALID_INPUT,
                       "no stream '%.*s' is open, and this message is not marked as its start",
                       (int)SL_MIN(request->stream.size, 80), request->stream.data);
    if (!stream && request->number > 1) return sl_stream_was_reset(st);
    if (stream) count_message(stream, request);
    if (stream && (stream->lost || stream->lane != lane)) return tell_of_reset(table, stream, st);
    if (!stream && !request->ends)
        SL_TRY(open_named(table, lane, request->client, &key, &stream, st));
    key.size = 0;
    if (!stream && !(stream = create(lane, &key))) return sl_no_memory(st);
    stream->number = request->number;
    flight->stream = stream;
    TAILQ_INSERT_TAIL(&stream->flights, flight, in_stream);
    if (!stream->sending) stream->sending = flight;
    if (request->ends) unname(table, stream);
    rest_in(stream, NULL);
    return SL_OK;
}

void sl_stream_skip(sl_stream_table *table, sl_lane *lane, const sl_request *request, bool lost) {
    sl_status st;
    full_key key;
    if (!request->stream.size) return;
    spell_key(lane, request->client, request->stream, &key);
    sl_stream *stream = sl_map_get(&table->by_key, key.bytes, key.size);
    const bool opens = lost || request->number == 1;
    if (!stream && (!opens || request->ends ||
                    open_named(table, lane, request->client, &key, &stream, &st) != SL_OK))
        return;
    count_message(stream, request);
    stream->lost |= lost;
    if (request->ends) unname(table, stream);
    sl_stream_tidy(table, stream);
}

bool sl_stream_weigh(sl_stream_table *table, sl_stream *stream) {
    const sl_plan *plan = stream->lane->plan;
    int64_t held = 0;
    for (int i = 0; i < plan->memory_count; i++)
        if (stream->committed[i].kept.dtype != SL_NONE)
            held += sl_tensor_footprint(&stream->committed[i].kept);
    int64_t bytes = cost_of(SL_MAX(held, plan->stream_bytes));
    if (!stream->client) return true;
    if (bytes > stream->bytes && bytes - stream->bytes > table->max_bytes - table->bytes)
        return false;
    set_bytes(table, stream, bytes);
    return true;
}

void sl_stream_table_forget(sl_stream_table *table, sl_client *client) {
    for (sl_stream *stream = client->streams, *next; stream; stream = next) {
        next = stream->next_of_client;
        end(table, stream);
    }
}

int64_t sl_stream_table_due_ns(const sl_stream_table *table) {
    const sl_stream *first = TAILQ_FIRST(&table->idle);
    return first ? sl_dim_add(NULL, first->idle_since_ns, table->idle_ns) : 0;
}

void sl_stream_table_expire(sl_stream_table *table, int64_t now_ns) {
    for (int64_t due_ns; (due_ns = sl_stream_table_due_ns(table)) && due_ns <= now_ns;) {
        sl_stream *stream = TAILQ_FIRST(&table->idle);
        stream->lost = !stream->client->patient;
        sl_stream_tidy(table, stream);
    }
}

static bool outdate(sl_stream_table *table, sl_stream *stream, const sl_lane *lane) {
    if (!stream || stream->lane != lane || !stream->client || stream->lost) return false;
    stream->lost = stream->outdated = true;
    sl_stream_tidy(table, stream);
    return true;
}

size_t sl_stream_table_outdate(sl_stream_table *table, const sl_lane *lane,
                               const sl_flights *open) {
    size_t count = 0;
    for (sl_stream *stream = TAILQ_FIRST(&table->idle), *next; stream; stream = next) {
        next = TAILQ_NEXT(stream, rest_link);
        count += outdate(table, stream, lane);
    }
    const sl_flight *flight;
    TAILQ_FOREACH(flight, open, open) count += outdate(table, flight->stream, lane);
    return count;
}

static void end_all(sl_stream_table *table, sl_stream_list *list) {
    for (sl_stream *stream = TAILQ_FIRST(list), *next; stream; stream = next) {
        next = TAILQ_NEXT(stream, rest_link);
        stream->client = NULL; /* which may be gone */
        sl_stream_tidy(table, stream);
    }
}

void sl_stream_table_deinit(sl_stream_table *table) {
    end_all(table, &table->idle);
    end_all(table, &table->notices);
    sl_map_deinit(&table->by_key);
}
