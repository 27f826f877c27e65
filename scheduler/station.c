#include "scheduler/station.h"

#include <string.h>

#include "engine/alloc.h"
#include "scheduler/order.h"

static size_t most_parts(const sl_station *station) {
    return (size_t)SL_MIN(station->stage->settings.max_rows, SL_MOST_CONSIDERED);
}

/* An ordered station must see all its parts, since any of them may be the one that can go. */
int64_t sl_station_places(const sl_station *station) {
    int64_t capacity = station->stage->settings.capacity;
    return station->ordered ? SL_MIN(capacity, SL_MOST_CONSIDERED) : capacity;
}

sl_code sl_station_init(sl_station *station, sl_status *st) {
    size_t count = (size_t)station->placement.replicas;
    station->ring = sl_ring_create((size_t)sl_station_places(station));
    station->returned = sl_ring_create(count);
    station->replicas = sl_calloc(count, sizeof(sl_replica));
    if (!station->ring || !station->returned || !station->replicas) return sl_no_memory(st);
    atomic_init(&station->room, sl_station_places(station));
    atomic_init(&station->vacant_replicas, station->placement.replicas);
    for (size_t i = 0; i < count; i++)
        SL_TRY(sl_replica_init(&station->replicas[i], station, most_parts(station), st));
    return SL_OK;
}

void sl_station_deinit(sl_station *station) {
    for (int i = 0; station->replicas && i < station->placement.replicas; i++)
        sl_replica_deinit(&station->replicas[i]);
    sl_free(station->replicas);
    sl_ring_destroy(station->ring);
    sl_ring_destroy(station->returned);
}

void sl_station_send(sl_station *station, sl_part *const parts[], size_t count) {
    for (size_t i = 0; i < count; i++)
        if (!sl_flight_stopped(parts[i]->flight)) sl_batch_measure(station->stage, parts[i]);
    /* Room is given back only after its cell is free, so all of them fit. */
    sl_ring_push(station->ring, (void *const *)parts, count);
    atomic_fetch_add(&station->waiting, (int64_t)count);
    atomic_fetch_add(&station->events, 1);
}

void sl_station_stir_all(sl_station *station) {
    for (station -= station->index; station; station = station->next)
        atomic_fetch_add(&station->events, 1);
}

bool sl_station_ready(sl_station *station) {
    if (atomic_load(&station->returned_count) > 0) return true;
    int64_t waiting = atomic_load(&station->waiting);
    if (waiting <= 0 || atomic_load(&station->vacant_replicas) == 0) return false;
    if (station->next && atomic_load(&station->next->room) == 0) return false;
    if (atomic_load(&station->events) != atomic_load(&station->events_in_vain)) return true;
    int64_t until_ns = atomic_load(&station->hold_until_ns);
    return until_ns && sl_now_ns() >= until_ns;
}

/* Until when a batch that is not full should wait for more; 0 if it should not. */
static int64_t hold_until(const sl_station *station) {
    const sl_group *settings = &station->stage->settings;
    if (!settings->wait_ns ||
        (int64_t)station->lobby_count >= SL_MIN(settings->capacity, SL_MOST_CONSIDERED))
        return 0;
    int64_t oldest_ns = INT64_MAX;
    for (size_t i = 0; i < station->lobby_count; i++)
        if (station->lobby[i]->arrived_ns)
            oldest_ns = SL_MIN(oldest_ns, station->lobby[i]->arrived_ns);
    int64_t until_ns = sl_dim_add(NULL, oldest_ns, settings->wait_ns);
    return oldest_ns < INT64_MAX && sl_now_ns() < until_ns ? until_ns : 0;
}

static void fill_lobby(sl_station *station) {
    sl_part **lobby = station->lobby;
    size_t sorted = station->lobby_count;
    station->lobby_count +=
        sl_ring_pop(station->ring, (void **)lobby + sorted, SL_MOST_CONSIDERED - sorted);
    for (sorted = SL_MAX(sorted, 1); sorted < station->lobby_count; sorted++) {
        sl_part *part = lobby[sorted];
        if (lobby[sorted - 1]->turn <= part->turn) continue;
        size_t low = 0;
        for (size_t high = sorted - 1; low < high;) {
            size_t middle = (low + high) / 2;
            if (lobby[middle]->turn <= part->turn)
                low = middle + 1;
            else
                high = middle;
        }
        memmove((void *)(lobby + low + 1), (void *)(lobby + low),
                (sorted - low) * sizeof(sl_part *));
        lobby[low] = part;
    }
}

static void leave_lobby(sl_station *station, const size_t chosen[], size_t count,
                        sl_part *out_parts[]) {
    for (size_t i = 0; i < count; i++) {
        out_parts[i] = station->lobby[chosen[i]];
        station->lobby[chosen[i]] = NULL;
        atomic_store_explicit(&out_parts[i]->flight->reached, station->index + 1,
                              memory_order_relaxed);
    }
    size_t kept = 0;
    for (size_t i = 0; i < station->lobby_count; i++)
        if (station->lobby[i]) station->lobby[kept++] = station->lobby[i];
    station->lobby_count = kept;
    atomic_fetch_sub(&station->waiting, (int64_t)count);
    atomic_fetch_add(&station->room, (int64_t)count);
    atomic_fetch_add_explicit(&station->taken, count, memory_order_relaxed);
}

static sl_replica *occupy_replica(sl_station *station, int hint) {
    atomic_fetch_sub(&station->vacant_replicas, 1);
    for (;; hint++) { /* one is vacant, and only the chooser takes any */
        sl_replica *replica = &station->replicas[hint % station->placement.replicas];
        if (atomic_load(&replica->state) != SL_REPLICA_VACANT) continue;
        atomic_store(&replica->state, SL_REPLICA_TAKEN);
        return replica;
    }
}

/* How many parts are to go now. If none, *out_until_ns is when that may change by itself, or 0. */
static size_t pick(sl_station *station, size_t most, size_t out_chosen[], int64_t *out_until_ns) {
    const sl_stage *stage = station->stage;
    sl_choice choice =
        station->ordered || stage->kind == SL_STAGE_BY_PART
            ? sl_order_choose(station, most, out_chosen, out_until_ns)
            : sl_batch_choose(stage, station->lobby, station->lobby_count, most, out_chosen);
    if (choice.full || !(*out_until_ns = hold_until(station))) return choice.count;
    sl_order_undo(station, out_chosen, choice.count);
    return 0;
}

/* Newcomers take their turns from here on, just before the part that has waited longest. */
static void advance_turn(sl_station *station, const sl_part *taken) {
    uint64_t turn = station->lobby_count ? station->lobby[0]->turn - 1 : taken->turn;
    if (turn > atomic_load(&station->course->turn)) atomic_store(&station->course->turn, turn);
}

/* Only the chooser takes from this station's replicas and from the next one's room. */
static sl_replica *choose(sl_station *station, int hint) {
    size_t chosen[SL_MOST_CONSIDERED], most = most_parts(station);
    uint64_t events = atomic_load(&station->events);
    fill_lobby(station);
    if (station->next) {
        size_t room = (size_t)atomic_load(&station->next->room);
        most = SL_MIN(most, room);
    }
    if (!station->lobby_count || !most || atomic_load(&station->vacant_replicas) == 0) return NULL;
    int64_t until_ns = 0;
    size_t count = pick(station, most, chosen, &until_ns);
    atomic_store(&station->hold_until_ns, count ? 0 : until_ns);
    atomic_store(&station->events_in_vain, count ? events - 1 : events);
    if (!count) return NULL;

    sl_replica *replica = occupy_replica(station, hint);
    if (station->next) atomic_fetch_sub(&station->next->room, (int64_t)count);
    leave_lobby(station, chosen, count, replica->parts);
    sl_order_lock(station, replica->parts, count);
    replica->count = replica->trying = count;
    replica->done = 0;
    if (!station->next) advance_turn(station, replica->parts[count - 1]);
    return replica;
}

sl_replica *sl_station_take(sl_station *station, int hint) {
    void *returned;
    if (sl_ring_pop(station->returned, &returned, 1)) {
        atomic_fetch_sub(&station->returned_count, 1);
        return returned;
    }
    if (atomic_exchange_explicit(&station->choosing, true, memory_order_acquire)) return NULL;
    sl_replica *replica = choose(station, hint);
    atomic_store_explicit(&station->choosing, false, memory_order_release);
    if (replica && station->index == 0) station->course->made_room(station->course);
    return replica;
}
