#include "scheduler/lane.h"

#include "engine/alloc.h"

enum { BURST = 64 };

static void landed(sl_course *course, sl_flight *first, sl_flight *last) {
    sl_inbox *inbox = SL_CONTAINER_OF(course, sl_lane, course)->inbox;
    sl_flight *older = atomic_load(&inbox->landed);
    do last->next_landed = older;
    while (!atomic_compare_exchange_weak(&inbox->landed, &older, first));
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
    lane->course.landed = landed;
    lane->course.made_room = made_room;
    lane->course.returned = returned;
    TAILQ_INIT(&lane->feeding);
    lane->stations = sl_calloc(plan->stages.count, sizeof(sl_station));
    if (!lane->stations) return sl_no_memory(st);
    for (size_t i = 0; i < plan->stages.count; i++) {
        sl_station *station = &lane->stations[i];
        station->stage = &plan->stages.items[i];
        station->course = &lane->course;
        station->index = i;
        station->next = i + 1 < plan->stages.count ? station + 1 : NULL;
        SL_TRY(sl_machine_place(machine, station->stage, &station->placement, st));
        SL_TRY(sl_station_init(station, st));
    }
    return SL_OK;
}

void sl_lane_deinit(sl_lane *lane) {
    for (size_t i = 0; lane->stations && i < lane->plan->stages.count; i++)
        sl_station_deinit(&lane->stations[i]);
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

void sl_lane_enter(sl_lane *lane, sl_flight *flight) {
    flight->first_turn = atomic_load(&lane->course.turn) + 1;
    lane->parts_due += (uint64_t)flight->part_count;
    /* Before older ones that have had a part already, behind those that have not. */
    sl_flight *before = TAILQ_LAST(&lane->feeding, sl_flights);
    while (before && before->parts_sent > 0) before = TAILQ_PREV(before, sl_flights, queued);
    if (before)
        TAILQ_INSERT_AFTER(&lane->feeding, before, flight, queued);
    else
        TAILQ_INSERT_HEAD(&lane->feeding, flight, queued);
}

void sl_lane_withdraw(sl_lane *lane, sl_flight *flight) {
    int64_t unsent = flight->part_count - flight->parts_sent;
    if (unsent == 0) return;
    TAILQ_REMOVE(&lane->feeding, flight, queued);
    flight->parts_sent = flight->part_count;
    lane->parts_due -= (uint64_t)unsent;
    if (sl_flight_finish_parts(flight, unsent)) landed(&lane->course, flight, flight);
}

static size_t cut_parts(sl_lane *lane, size_t most, sl_part *out_parts[], int64_t *bytes) {
    size_t count = 0;
    while (count < most && !TAILQ_EMPTY(&lane->feeding)) {
        sl_flight *flight = TAILQ_FIRST(&lane->feeding);
        out_parts[count] = sl_flight_next_part(flight);
        if (!out_parts[count]) {
            sl_lane_withdraw(lane, flight);
            continue;
        }
        for (size_t i = 0; i < lane->plan->graph->inputs.count; i++)
            *bytes += sl_tensor_footprint(&out_parts[count]->slots[i]);
        count++;
        TAILQ_REMOVE(&lane->feeding, flight, queued);
        if (flight->parts_sent < flight->part_count)
            TAILQ_INSERT_TAIL(&lane->feeding, flight, queued);
    }
    return count;
}

/* A whole pipeline that has proved quicker than a hand-over runs here, unless it was given cores.
 */
static void run_if_quick(sl_station *station, int64_t sent, int64_t bytes) {
    const sl_group *settings = &station->stage->settings;
    if (station->next || bytes >= atomic_load(&station->quick_bytes) || settings->wait_ns ||
        atomic_load(&station->waiting) != sent || sl_cores_count(&settings->cores) > 0)
        return;
    sl_replica *replica = sl_station_take(station, 0);
    if (replica) sl_replica_run(replica, 1);
}

void sl_lane_feed(sl_lane *lane) {
    sl_station *first = lane->stations;
    int64_t sent = 0, bytes = 0;
    while (!TAILQ_EMPTY(&lane->feeding)) {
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
