#include "scheduler/station.h"

#include "engine/alloc.h"

enum { QUICK_NS = 15000, SLOW_NS = 100000 };

typedef enum { VACANT, TAKEN, AWAY, COMPLETE } replica_state;

struct sl_replica {
    sl_station *station;
    void *context; /* the device's */
    _Atomic replica_state state;
    sl_part **parts;
    size_t count;
    size_t done, trying; /* parts[done] and on are in the batch; fewer than all after a failure */
    sl_tensor *tensors;  /* the batch's inputs, then its outputs */
    sl_batch batch;
};

static size_t most_parts(const sl_station *station) {
    return (size_t)SL_MIN(station->stage->settings.max_rows, SL_MOST_CONSIDERED);
}

static void complete(sl_batch *batch) {
    sl_replica *replica = SL_CONTAINER_OF(batch, sl_replica, batch);
    sl_station *station = replica->station;
    if (atomic_exchange(&replica->state, COMPLETE) != AWAY) return;
    /* There is a cell for each replica, but a worker may not have let go of this one yet. */
    while (sl_ring_push(station->returned, (void *[]){replica}, 1) == 0) continue;
    atomic_fetch_add(&station->returned_count, 1);
    station->course->returned(station->course, station);
}

sl_code sl_station_init(sl_station *station, sl_status *st) {
    const sl_stage *stage = station->stage;
    size_t count = (size_t)station->placement.replicas;
    station->ring = sl_ring_create((size_t)stage->settings.capacity);
    station->returned = sl_ring_create(count);
    station->replicas = sl_calloc(count, sizeof(sl_replica));
    if (!station->ring || !station->returned || !station->replicas) return sl_no_memory(st);
    atomic_init(&station->room, stage->settings.capacity);
    atomic_init(&station->vacant_replicas, station->placement.replicas);
    for (sl_replica *replica = station->replicas; replica < station->replicas + count; replica++) {
        replica->station = station;
        replica->context =
            stage->device->replica_create(stage->built, station->placement.replica_bytes);
        replica->parts = sl_calloc(most_parts(station), sizeof(sl_part *));
        replica->tensors =
            sl_calloc(stage->span.inputs.count + stage->span.outputs.count, sizeof(sl_tensor));
        if (!replica->context || !replica->parts || !replica->tensors) return sl_no_memory(st);
    }
    return SL_OK;
}

void sl_station_deinit(sl_station *station) {
    for (int i = 0; station->replicas && i < station->placement.replicas; i++) {
        sl_replica *replica = &station->replicas[i];
        if (replica->context) station->stage->device->replica_destroy(replica->context);
        sl_free(replica->parts);
        sl_free(replica->tensors);
    }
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
}

bool sl_station_ready(sl_station *station) {
    if (atomic_load(&station->returned_count) > 0) return true;
    int64_t waiting = atomic_load(&station->waiting);
    if (waiting <= 0 || atomic_load(&station->vacant_replicas) == 0) return false;
    if (station->next && atomic_load(&station->next->room) == 0) return false;
    return waiting > atomic_load(&station->held) ||
           sl_now_ns() >= atomic_load(&station->hold_until_ns);
}

/* Whether a batch that is not full should wait for more. */
static bool hold(sl_station *station) {
    const sl_group *settings = &station->stage->settings;
    if (!settings->wait_ns ||
        (int64_t)station->lobby_count >= SL_MIN(settings->capacity, SL_MOST_CONSIDERED))
        return false;
    int64_t until_ns = station->lobby[0]->arrived_ns + settings->wait_ns;
    if (sl_now_ns() >= until_ns) return false;
    atomic_store(&station->hold_until_ns, until_ns);
    atomic_store(&station->held, (int64_t)station->lobby_count);
    return true;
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
    atomic_store(&station->held, 0);
    atomic_store(&station->hold_until_ns, 0);
    atomic_fetch_sub(&station->waiting, (int64_t)count);
    atomic_fetch_add(&station->room, (int64_t)count);
    atomic_fetch_add_explicit(&station->taken, count, memory_order_relaxed);
}

static sl_replica *occupy_replica(sl_station *station, int hint) {
    atomic_fetch_sub(&station->vacant_replicas, 1);
    for (;; hint++) { /* one is vacant, and only the chooser takes any */
        sl_replica *replica = &station->replicas[hint % station->placement.replicas];
        if (atomic_load(&replica->state) != VACANT) continue;
        atomic_store(&replica->state, TAKEN);
        return replica;
    }
}

/* Only the chooser takes from this station's replicas and from the next one's room. */
static sl_replica *choose(sl_station *station, int hint) {
    size_t chosen[SL_MOST_CONSIDERED], most = most_parts(station);
    station->lobby_count +=
        sl_ring_pop(station->ring, (void **)station->lobby + station->lobby_count,
                    SL_MOST_CONSIDERED - station->lobby_count);
    if (station->next) {
        size_t room = (size_t)atomic_load(&station->next->room);
        most = SL_MIN(most, room);
    }
    if (!station->lobby_count || !most || atomic_load(&station->vacant_replicas) == 0) return NULL;
    sl_choice choice =
        sl_batch_choose(station->stage, station->lobby, station->lobby_count, most, chosen);
    if (!choice.full && hold(station)) return NULL;

    sl_replica *replica = occupy_replica(station, hint);
    if (station->next) atomic_fetch_sub(&station->next->room, (int64_t)choice.count);
    leave_lobby(station, chosen, choice.count, replica->parts);
    replica->count = replica->trying = choice.count;
    replica->done = 0;
    uint64_t turn = replica->parts[0]->turn;
    if (!station->next && !sl_flight_stopped(replica->parts[0]->flight) &&
        turn > atomic_load(&station->course->turn))
        atomic_store(&station->course->turn, turn);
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

/* Moves the parts of stopped flights among the done ones; true if any part is left to run. */
static bool skip_stopped(sl_replica *replica) {
    for (size_t i = replica->done; i < replica->count; i++) {
        sl_part *part = replica->parts[i];
        if (!sl_flight_stopped(part->flight)) continue;
        replica->parts[i] = replica->parts[replica->done];
        replica->parts[replica->done++] = part;
    }
    replica->trying = SL_MIN(replica->trying, replica->count - replica->done);
    return replica->trying > 0;
}

static void note_time(sl_station *station, const sl_batch *batch, int64_t elapsed_ns) {
    int64_t bytes = 1, quick = atomic_load_explicit(&station->quick_bytes, memory_order_relaxed);
    for (size_t i = 0; i < station->stage->span.inputs.count; i++)
        bytes += sl_tensor_footprint(&batch->in[i]);
    /* The loop would have no team. */
    if (elapsed_ns * batch->threads < QUICK_NS && bytes > quick && batch->status.code == SL_OK)
        atomic_store_explicit(&station->quick_bytes, bytes, memory_order_relaxed);
    else if (elapsed_ns > SLOW_NS && bytes <= quick)
        atomic_store_explicit(&station->quick_bytes, bytes / 2, memory_order_relaxed);
}

/* False if the device finishes later; the replica is then no longer the caller's. */
static bool submit(sl_replica *replica, int threads) {
    const sl_stage *stage = replica->station->stage;
    sl_batch *batch = &replica->batch;
    batch->in = replica->tensors;
    batch->out = replica->tensors + stage->span.inputs.count;
    batch->threads = threads;
    batch->tally = (sl_tally){0};
    batch->status.code = SL_OK;
    batch->complete = complete;
    if (sl_batch_join(stage, replica->parts + replica->done, replica->trying, replica->tensors,
                      &batch->status) != SL_OK)
        return true;
    int64_t start_ns = sl_now_ns();
    stage->device->submit(replica->context, batch);
    replica_state expected = TAKEN;
    if (atomic_compare_exchange_strong(&replica->state, &expected, AWAY)) return false;
    note_time(replica->station, batch, sl_now_ns() - start_ns);
    return true;
}

/* A failed batch is tried again in halves, until the guilty part stands alone. */
static void settle(sl_replica *replica) {
    const sl_station *station = replica->station;
    const sl_batch *batch = &replica->batch;
    bool failed = batch->status.code != SL_OK;
    atomic_store(&replica->state, TAKEN);
    if (!failed) {
        sl_batch_share_out(station->stage, replica->parts + replica->done, replica->trying,
                           batch->out);
        atomic_fetch_add_explicit(&station->course->tokens, batch->tally.tokens,
                                  memory_order_relaxed);
        atomic_fetch_add_explicit(&station->course->truncated, batch->tally.truncated,
                                  memory_order_relaxed);
        atomic_fetch_add_explicit(&station->course->batches, !station->next, memory_order_relaxed);
    }
    if (failed && replica->trying > 1) {
        replica->trying /= 2;
    } else {
        if (failed) sl_flight_stop(replica->parts[replica->done]->flight, &batch->status);
        replica->done += replica->trying;
        replica->trying *= 2;
    }
    for (size_t i = 0; i < station->stage->span.inputs.count + station->stage->span.outputs.count;
         i++)
        sl_tensor_release(&replica->tensors[i]);
}

static void vacate(sl_replica *replica) {
    sl_station *station = replica->station;
    atomic_store(&replica->state, VACANT);
    atomic_fetch_add(&station->vacant_replicas, 1);
}

static void pass_on(sl_replica *replica) {
    sl_station *station = replica->station;
    sl_flight *first = NULL, *last = NULL;
    for (size_t p = 0; p < replica->count; p++) {
        sl_part *part = replica->parts[p];
        SL_EACH (slot, station->stage->spent_slots) sl_tensor_release(&part->slots[*slot]);
        sl_flight *landed = station->next ? NULL : sl_part_finish(part);
        if (!landed) continue;
        landed->next_landed = first;
        first = landed;
        if (!last) last = landed;
    }
    if (station->next) sl_station_send(station->next, replica->parts, replica->count);
    vacate(replica);
    if (first) station->course->landed(station->course, first, last);
}

void sl_replica_run(sl_replica *replica, int threads) {
    if (atomic_load(&replica->state) == COMPLETE) settle(replica);
    while (skip_stopped(replica)) {
        if (!submit(replica, threads)) return;
        settle(replica);
    }
    pass_on(replica);
}
