#include "scheduler/recovery.h"

static void assign_all(const sl_stream *stream, sl_memory to[], const sl_memory from[]) {
    for (int i = 0; i < stream->lane->plan->memory_count; i++)
        sl_memory_assign(&to[i], from ? &from[i] : &(sl_memory){0});
}

/* Flights begin in order, so none has after the first that is still to send all its parts. */
static bool is_untouched(const sl_flight *flight) { return flight->parts_sent == 0; }

/* What the later flights have computed rests on a state that does not hold. */
static void begin_rewinding(sl_stream *stream) {
    stream->rewinding = true;
    sl_lane_pause(stream->lane, stream);
    for (sl_flight *flight = TAILQ_FIRST(&stream->flights); flight && !is_untouched(flight);
         flight = TAILQ_NEXT(flight, in_stream)) {
        if (!flight->begun || flight->landed) continue;
        sl_flight_stop(flight, NULL);
        sl_lane_withdraw(stream->lane, flight);
    }
}

static void end_rewinding(sl_stream *stream) {
    sl_flight *first = TAILQ_FIRST(&stream->flights);
    assign_all(stream, stream->current, stream->committed);
    for (sl_flight *flight = first; flight && !is_untouched(flight);
         flight = TAILQ_NEXT(flight, in_stream)) {
        if (!flight->begun || flight->answered) continue;
        sl_flight_rewind(flight);
        sl_lane_enter(stream->lane, flight);
    }
    if (first && first->tells_of_reset) {
        sl_status st;
        sl_stream_was_reset(&st);
        sl_flight_stop(first, &st);
    }
    stream->rewinding = false;
    stream->sending = first;
    sl_lane_resume(stream->lane, stream);
}

static void lose_state(sl_stream *stream) {
    sl_flight *next = TAILQ_FIRST(&stream->flights);
    assign_all(stream, stream->committed, NULL);
    if (next)
        next->tells_of_reset = true;
    else
        stream->lost = true;
    begin_rewinding(stream);
}

static void conclude(sl_stream_table *table, sl_stream *stream, const sl_flight *flight) {
    if (stream->lane->plan->memory_count == 0) return;
    if (flight->answered || flight->failure.code == SL_NO_MEMORY) {
        lose_state(stream);
    } else if (flight->failure.code == SL_OK) {
        assign_all(stream, stream->committed, flight->memories);
        if (!sl_stream_weigh(table, stream)) lose_state(stream);
    } else if (flight->begun) {
        begin_rewinding(stream);
    }
}

sl_flight *sl_stream_settle(sl_stream_table *table, sl_flight *flight) {
    sl_stream *stream = flight->stream;
    sl_flight *final = NULL, **end = &final;
    flight->landed = true;
    stream->airborne -= flight->begun;
    while (!stream->rewinding || stream->airborne == 0) {
        if (stream->rewinding) end_rewinding(stream);
        sl_flight *first = TAILQ_FIRST(&stream->flights);
        if (!first || !first->landed) break;
        TAILQ_REMOVE(&stream->flights, first, in_stream);
        first->stream = NULL;
        conclude(table, stream, first);
        *end = first;
        end = &first->next_landed;
    }
    *end = NULL;
    sl_stream_tidy(table, stream);
    return final;
}
