#include "scheduler/lane.h"

#include <sched.h>

#include "engine/alloc.h"

enum { BURST = 64 };

static void landed(sl_course *course, sl_flight *first, sl_flight *last) {
    sl_inbox *inbox = SL_CONTAINER_OF(course, sl_lane, course)->inbox;
    sl_flight *older = atomic_load(&inbox->landed);
    while (first) {
        last->next_landed = older;
        if (atomic_compare_exchange_weak(&inbox->landed, &older, first)) break;
    }
    sl_bell_ring(&inbox->bell);
}

static void made_room(sl_course *course) {
    sl_lane *lane = SL_CONTAINER_OF(course, sl_lane, course);
    if (atomic_load(&lane->hungry) && atomic_exchange(&lane->hungry, false))
        sl_bell_ring(&lane->inbox->bell);
}

static void returned(sl_course *course, sl_station *station) {
    sl_pool_wake(SL_CONTAINER_OF(course, sl_lane, course)->inbox->pool, station);
}

sl_code sl_lane_init(sl_lane *lane, sl_plan *plan, const sl_machine *machine, sl_inbox *inbox,
                     sl_status *st) {
    lane->plan = sl_plan_retain(plan);
    lane->inbox = inbox;
    lane->course.times_nodes = inbox->times_nodes;
    lane->course.landed = landed;
    lane->course.made_room = made_room;
    lane->course.returned = returned;
    TAILQ_INIT(&lane->stalled);
    lane->stations = sl_calloc(plan->stages.count, sizeof(sl_station));
    if (!lane->stations) return sl_no_memory(st);
    for (size_t i = 0; i < plan->stages.count; i++) {
        sl_station *station = &lane->stations[i];
        station->stage = &plan->stages.items[i];
        station->course = &lane->course;
        station->index = i;
        station->next = i + 1 < plan->stages.count ? station + 1 : NULL;
        station->ordered = i < plan->ordered_stages;
        station->reports = !station->next && plan->stream_parts;
        SL_TRY(sl_machine_place(machine, station->stage, &station->placement, st));
        station->duty =
            sl_duty_create(machine->workers, plan, station->stage, station->placement.replicas);
        if (!station->duty) return sl_no_memory(st);
        SL_TRY(sl_station_init(station, st));
        if (!inbox->trace) continue;
        station->traced = sl_trace_name(inbox->trace, plan->graph->name, station->stage->name,
                                        station->stage->device->name);
        if (!station->traced) return sl_no_memory(st);
    }
    return SL_OK;
}

void sl_lane_await_devices(const sl_lane *lane) {
    while (atomic_load(&lane->course.returning) > 0) sched_yield();
}

void sl_lane_deinit(sl_lane *lane) {
    sl_lane_await_devices(lane);
    for (size_t i = 0; lane->stations && i < lane->plan->stages.count; i++) {
        sl_station_deinit(&lane->stations[i]);
        sl_free(lane->stations[i].duty);
    }
    sl_free(lane->stations);
    sl_plan_release(lane->plan);
}

/* Whatever is on its way to a station counts as in its queue. */
const sl_station *sl_lane_overflowing(const sl_lane *lane) {
    for (const sl_station *station = lane->stations; station; station = station->next) {
        const sl_group *settings = &station->stage->settings;
        if (settings->when_full != SL_FULL_BLOCK &&
            lane->parts_due - atomic_load(&station->taken) >= (uint64_t)settings->capacity)
            return station;
    }
    return NULL;
}

/* Clients take turns with their requests' first parts, and apart from that with the later parts. So
 * a small request overtakes large ones, its own client's too, and nobody gains by sending more. */
static uint64_t next_turn(sl_lane *lane, const sl_flight *flight, uint64_t last_turn) {
    sl_client *client = flight->request->client;
    uint64_t now = atomic_load_explicit(&lane->course.turn, memory_order_relaxed);
    if (client->lane != lane) client->request_turn = client->part_turn = 0;
    client->lane = lane;
    if (flight->parts_sent > 0) return client->part_turn = SL_MAX(client->part_turn, last_turn) + 1;
    /* Turns that were given to requests which then expired are not held against it. */
    uint64_t turn = SL_MIN(SL_MAX(client->request_turn, now), now + (uint64_t)client->open) + 1;
    client->request_turn = turn;
    return SL_MAX(turn, last_turn + 1);
}

void sl_lane_pause(sl_lane *lane, sl_stream *stream) {
    if (stream->sending && stream->sending->admitted)
        sl_heap_remove(&lane->feeding, &stream->sending->turn);
    if (stream->stalled) TAILQ_REMOVE(&lane->stalled, stream, stall_link);
    stream->stalled = false;
}

static bool must_stall(const sl_lane *lane, sl_stream *stream) {
    return lane->plan->stream_parts && atomic_load(&stream->parts_out) >= lane->plan->stream_parts;
}

void sl_lane_resume(sl_lane *lane, sl_stream *stream) {
    while (stream->sending && stream->sending->parts_sent == stream->sending->part_count)
        stream->sending = TAILQ_NEXT(stream->sending, in_stream);
    sl_flight *flight = stream->sending;
    if (!flight || !flight->admitted || flight->turn.queued || stream->rewinding || stream->stalled)
        return;
    stream->stalled = must_stall(lane, stream);
    if (stream->stalled)
        TAILQ_INSERT_TAIL(&lane->stalled, stream, stall_link);
    else
        sl_heap_push(&lane->feeding, &flight->turn, next_turn(lane, flight, stream->last_turn));
}

void sl_lane_enter(sl_lane *lane, sl_flight *flight) {
    lane->parts_due += (uint64_t)flight->part_count;
    if (flight->stream)
        sl_lane_resume(lane, flight->stream);
    else
        sl_heap_push(&lane->feeding, &flight->turn, next_turn(lane, flight, 0));
}

void sl_lane_withdraw(sl_lane *lane, sl_flight *flight) {
    int64_t unsent = flight->part_count - flight->parts_sent;
    lane->stirred |= flight->begun;
    if (unsent == 0) return;
    sl_heap_remove(&lane->feeding, &flight->turn);
    flight->parts_sent = flight->part_count;
    lane->parts_due -= (uint64_t)unsent;
    if (flight->stream) sl_lane_resume(lane, flight->stream);
    if (sl_flight_finish_parts(flight, unsent)) landed(&lane->course, flight, flight);
}

static sl_part *cut_part(sl_lane *lane, sl_flight *flight) {
    sl_stream *stream = flight->stream;
    uint64_t turn = flight->turn.key;
    sl_heap_remove(&lane->feeding, &flight->turn);
    sl_part *part = sl_flight_next_part(flight, turn);
    if (!part) {
        sl_lane_withdraw(lane, flight);
        return NULL;
    }
    if (stream) {
        part->ticket = stream->tickets++;
        stream->last_turn = turn;
        stream->airborne += !flight->begun;
        atomic_fetch_add(&stream->parts_out, 1);
        sl_lane_resume(lane, stream);
    } else if (!sl_part_is_last(part)) {
        sl_heap_push(&lane->feeding, &flight->turn, next_turn(lane, flight, turn));
    }
    flight->begun = true;
    return part;
}

static size_t cut_parts(sl_lane *lane, size_t most, sl_part *out_parts[], int64_t *bytes) {
    size_t count = 0;
    while (count < most && lane->feeding.least) {
        sl_part *part = cut_part(lane, SL_CONTAINER_OF(lane->feeding.least, sl_flight, turn));
        if (!part) continue;
        for (size_t i = 0; i < lane->plan->graph->inputs.count; i++)
            *bytes += sl_tensor_footprint(&part->slots[i]);
        out_parts[count++] = part;
    }
    return count;
}

static void release_stalled(sl_lane *lane) {
    for (sl_stream *stream = TAILQ_FIRST(&lane->stalled), *next; stream; stream = next) {
        next = TAILQ_NEXT(stream, stall_link);
        if (must_stall(lane, stream)) continue;
        sl_lane_pause(lane, stream);
        sl_lane_resume(lane, stream);
    }
}

static void stir(sl_lane *lane) {
    lane->stirred = false;
    sl_station_stir_all(lane->stations);
    for (sl_station *station = lane->stations; station; station = station->next)
        sl_pool_wake(lane->inbox->pool, station);
}

/* A whole pipeline that has proved quicker than a hand-over runs here, unless it was given cores.
 */
static void run_if_quick(sl_station *station, int64_t sent, int64_t bytes) {
    const sl_group *settings = &station->stage->settings;
    if (station->next || bytes >= atomic_load(&station->quick_bytes) || settings->wait_ns ||
        station->stage->pace.row_ns > 0 || atomic_load(&station->waiting) != sent ||
        sl_cores_count(&settings->cores) > 0)
        return;
    sl_replica *replica = sl_station_take(station, 0);
    if (!replica) return;
    sl_trace_event event = {.start_ns = sl_now_ns(), .track_kind = SL_TRACK_LOOP};
    if (station->traced) sl_replica_describe(replica, &event);
    sl_replica_run(replica, 1, event.start_ns);
    event.end_ns = sl_now_ns();
    station->duty->on_loop_ns += event.end_ns - event.start_ns;
    if (station->traced) sl_trace_add(&event);
}

void sl_lane_feed(sl_lane *lane) {
    sl_station *first = lane->stations;
    int64_t sent = 0, bytes = 0;
    if (lane->stirred) stir(lane);
    release_stalled(lane);
    while (lane->feeding.least) {
        atomic_store(&lane->hungry,
                     true); /* before looking, so that new room cannot go unnoticed */
        int64_t room = atomic_load(&first->room);
        if (room == 0 || sent >= first->stage->settings.capacity) {
            if (room > 0) sl_bell_ring(&lane->inbox->bell); /* sockets have their turn first */
            break;
        }
        atomic_store(&lane->hungry, false);
        sl_part *parts[BURST];
        size_t count = cut_parts(lane, (size_t)SL_MIN(room, BURST), parts, &bytes);
        atomic_fetch_sub(&first->room, (int64_t)count);
        sl_station_send(first, parts, count);
        sent += (int64_t)count;
    }
    if (sent == 0) return;
    run_if_quick(first, sent, bytes);
    sl_pool_wake(lane->inbox->pool, first);
}

bool sl_lane_is_fed(const sl_lane *lane) {
    return !lane->feeding.least && !lane->stirred && TAILQ_EMPTY(&lane->stalled);
}
