#include "engine/alloc.h"
#include "scheduler/order.h"
#include "scheduler/scan.h"
#include "scheduler/stream.h"

enum { QUICK_NS = 15000, SLOW_NS = 100000 };

sl_code sl_replica_init(sl_replica *replica, sl_station *station, size_t most_parts,
                        sl_status *st) {
    const sl_stage *stage = station->stage;
    replica->station = station;
    replica->context =
        stage->device->replica_create(stage->built, station->placement.replica_bytes);
    replica->parts = sl_calloc(most_parts, sizeof(sl_part *));
    replica->tensors =
        sl_calloc(stage->span.inputs.count + stage->span.outputs.count, sizeof(sl_tensor));
    replica->stopwatch = sl_stopwatch_create(stage->span.nodes.count);
    if (station->course->times_nodes) replica->batch.stopwatch = replica->stopwatch;
    bool whole = replica->context && replica->parts && replica->tensors && replica->stopwatch;
    return whole ? SL_OK : sl_no_memory(st);
}

void sl_replica_deinit(sl_replica *replica) {
    if (replica->context) replica->station->stage->device->replica_destroy(replica->context);
    sl_free(replica->parts);
    sl_free(replica->tensors);
    sl_free(replica->stopwatch);
}

/* With one writer, no locked instruction is needed. */
static void count_own(_Atomic uint64_t *counter, uint64_t more) {
    uint64_t before = atomic_load_explicit(counter, memory_order_relaxed);
    atomic_store_explicit(counter, before + more, memory_order_relaxed);
}

static int64_t rows_tried(const sl_replica *replica) {
    int64_t rows = 0;
    for (size_t p = 0; p < replica->trying; p++) rows += replica->parts[replica->done + p]->rows;
    return rows;
}

void sl_replica_describe(const sl_replica *replica, sl_trace_event *event) {
    event->stage = replica->station->traced;
    event->rows = rows_tried(replica);
    event->step = atomic_load(&replica->state) == SL_REPLICA_COMPLETE ? SL_STEP_COLLECT
                  : sl_stage_is_accelerated(replica->station->stage)  ? SL_STEP_SUBMIT
                                                                      : SL_STEP_RUN;
}

static bool device_failed(const sl_replica *replica) {
    return replica->sent_ns && replica->batch.status.code == SL_UNAVAILABLE;
}

static void note_return(sl_replica *replica) {
    const sl_station *station = replica->station;
    int64_t now_ns = sl_now_ns();
    count_own(&replica->device_ns, (uint64_t)(now_ns - replica->sent_ns));
    count_own(&replica->device_faults, device_failed(replica));
    if (!station->traced) return;
    sl_trace_add(
        &(sl_trace_event){station->traced, replica->sent_ns, now_ns, rows_tried(replica),
                          SL_TRACK_STREAM, (int)(replica - station->replicas),
                          replica->batch.status.code == SL_OK ? SL_STEP_RUN : SL_STEP_FAILED});
}

static void complete(sl_batch *batch) {
    sl_replica *replica = SL_CONTAINER_OF(batch, sl_replica, batch);
    sl_station *station = replica->station;
    if (replica->sent_ns) note_return(replica);
    if (atomic_exchange(&replica->state, SL_REPLICA_COMPLETE) != SL_REPLICA_AWAY) return;
    sl_course *course = station->course;
    atomic_fetch_add(&course->returning, 1);
    /* There is a cell for each replica, but a worker may not have let go of this one yet. */
    while (sl_ring_push(station->returned, (void *[]){replica}, 1) == 0) continue;
    atomic_fetch_add(&station->returned_count, 1);
    course->returned(course, station);
    atomic_fetch_sub(&course->returning, 1);
}

/* Moves the parts of stopped flights among the done ones, and leaves the others in their order;
 * true if any is left to run. */
static bool skip_stopped(sl_replica *replica) {
    /* What runs part by part looks at each when its time comes. */
    bool by_part = replica->station->stage->kind == SL_STAGE_BY_PART;
    size_t end = replica->count, kept = end;
    if (by_part) {
        while (replica->done < end && sl_flight_stopped(replica->parts[replica->done]->flight))
            replica->done++;
    } else {
        for (size_t i = end; i-- > replica->done;) {
            sl_part *part = replica->parts[i];
            if (sl_flight_stopped(part->flight)) continue;
            replica->parts[i] = replica->parts[--kept];
            replica->parts[kept] = part;
        }
        replica->done = kept;
    }
    replica->trying = SL_MIN(by_part ? 1 : replica->trying, end - replica->done);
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

static sl_carry carry_for(const sl_stage *stage, const sl_part *part) {
    sl_carry carry = {.ends = sl_part_is_last(part) && part->flight->request->ends,
                      .allowed = part->allowed};
    if (stage->memory_count) carry.before = part->stream->current[stage->first_memory];
    return carry;
}

static sl_code gather_inputs(sl_replica *replica, sl_status *st) {
    const sl_station *station = replica->station;
    const sl_stage *stage = station->stage;
    sl_part *const *parts = replica->parts + replica->done;
    if (stage->kind == SL_STAGE_SCAN) {
        if (!replica->scan)
            SL_TRY(sl_scan_create(station, parts, replica->trying, &replica->scan, st));
        return sl_scan_gather(replica->scan, replica->tensors, st);
    }
    if (stage->kind == SL_STAGE_BY_PART) {
        replica->carry = carry_for(stage, parts[0]);
        replica->batch.carry = &replica->carry;
    }
    return sl_batch_join(stage, parts, replica->trying, replica->tensors, st);
}

/* False if the device finishes later; the replica is then no longer the caller's. */
static bool submit(sl_replica *replica, int threads) {
    sl_station *station = replica->station;
    const sl_stage *stage = station->stage;
    sl_batch *batch = &replica->batch;
    batch->in = replica->tensors;
    batch->out = replica->tensors + stage->span.inputs.count;
    batch->threads = threads;
    batch->tally = (sl_tally){0};
    batch->status.code = SL_OK;
    batch->complete = complete;
    replica->sent_ns = 0;
    if (gather_inputs(replica, &batch->status) != SL_OK) return true;
    if (sl_stage_is_accelerated(stage)) replica->sent_ns = sl_now_ns();
    /* Only a whole pipeline can move to the loop, and a scan's steps say nothing of their number.
     */
    bool timed = station->index == 0 && !station->next && !replica->scan && !replica->sent_ns;
    int64_t start_ns = timed ? sl_now_ns() : 0;
    stage->device->submit(replica->context, batch);
    sl_replica_state expected = SL_REPLICA_TAKEN;
    if (atomic_compare_exchange_strong(&replica->state, &expected, SL_REPLICA_AWAY)) return false;
    if (timed) note_time(station, batch, sl_now_ns() - start_ns);
    return true;
}

static sl_code hand_out(sl_replica *replica, sl_status *st) {
    const sl_stage *stage = replica->station->stage;
    sl_part *const *parts = replica->parts + replica->done;
    if (replica->scan) return sl_scan_scatter(replica->scan, replica->batch.out, st);
    sl_batch_share_out(stage, parts, replica->trying, replica->batch.out);
    if (parts[0]->counts) sl_stage_count_rows(stage, replica->batch.out, parts[0]->counts);
    if (stage->memory_count) sl_part_remember(parts[0], stage->first_memory, &replica->carry.after);
    return SL_OK;
}

static void count(_Atomic uint64_t *counter, uint64_t more) {
    if (more) atomic_fetch_add_explicit(counter, more, memory_order_relaxed);
}

static void count_batch(sl_replica *replica) {
    uint64_t rows = (uint64_t)rows_tried(replica);
    int size_class = rows <= 1 ? 0 : 64 - __builtin_clzll(rows - 1);
    count_own(&replica->batches[SL_MIN(size_class, SL_BATCH_CLASSES - 1)], 1);
    count_own(&replica->rows, rows);
    count(&replica->station->course->batches, !replica->station->next);
}

/* A failed batch is tried again in halves, until the guilty part stands alone. A device's own
 * fault has no such part. */
static void end_try(sl_replica *replica, bool failed) {
    sl_station *station = replica->station;
    sl_scan_destroy(replica->scan);
    replica->scan = NULL;
    if (!failed) count_batch(replica);
    if (failed && replica->trying > 1 && !device_failed(replica)) {
        replica->trying /= 2;
        return;
    }
    for (size_t p = 0; failed && p < replica->trying; p++)
        sl_flight_stop(replica->parts[replica->done + p]->flight, &replica->batch.status);
    if (failed) sl_station_stir_all(station);
    replica->done += replica->trying;
    replica->trying *= 2;
}

static void settle(sl_replica *replica) {
    const sl_station *station = replica->station;
    sl_batch *batch = &replica->batch;
    atomic_store_explicit(&replica->state, SL_REPLICA_TAKEN, memory_order_relaxed);
    bool failed = batch->status.code != SL_OK || hand_out(replica, &batch->status) != SL_OK;
    if (!failed) {
        count(&station->course->tokens, batch->tally.tokens);
        count(&station->course->truncated, batch->tally.truncated);
    }
    for (size_t i = 0; i < station->stage->span.inputs.count + station->stage->span.outputs.count;
         i++)
        sl_tensor_release(&replica->tensors[i]);
    if (batch->carry) sl_tensor_release(&replica->carry.after.kept);
    if (failed || !replica->scan || sl_scan_finished(replica->scan)) end_try(replica, failed);
}

static void vacate(sl_replica *replica) {
    sl_station *station = replica->station;
    atomic_store(&replica->state, SL_REPLICA_VACANT);
    atomic_fetch_add(&station->vacant_replicas, 1);
}

static void pass_on(sl_replica *replica) {
    sl_station *station = replica->station;
    sl_flight *first = NULL, *last = NULL;
    sl_order_unlock(station, replica->parts, replica->count);
    if (station->stage->memory_count) atomic_fetch_add(&station->events, 1);
    sl_batch_release_spent(station->stage, replica->parts, replica->count);
    for (size_t p = 0; !station->next && p < replica->count; p++) {
        sl_flight *landed = sl_part_finish(replica->parts[p]);
        if (!landed) continue;
        landed->next_landed = first;
        first = landed;
        if (!last) last = landed;
    }
    if (station->next) sl_station_send(station->next, replica->parts, replica->count);
    vacate(replica);
    if (first || station->reports) station->course->landed(station->course, first, last);
}

static void note_batch(const sl_replica *replica, int step, int64_t now_ns) {
    for (size_t p = 0; p < replica->count; p++)
        sl_flight_note_batch(replica->parts[p]->flight, step, now_ns);
}

void sl_replica_run(sl_replica *replica, int threads, int64_t now_ns) {
    if (atomic_load(&replica->state) == SL_REPLICA_COMPLETE)
        settle(replica);
    else
        note_batch(replica, 1, now_ns);
    while (replica->scan || skip_stopped(replica)) {
        if (!submit(replica, threads)) return;
        settle(replica);
    }
    note_batch(replica, -1, sl_now_ns());
    pass_on(replica);
}
