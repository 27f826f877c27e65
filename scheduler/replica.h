/* One of a station's execution contexts, and the batch that it runs. */
#pragma once

#include "engine/counters.h"
#include "engine/trace.h"
#include "scheduler/flight.h"

typedef struct sl_station sl_station;

typedef enum {
    SL_REPLICA_VACANT,
    SL_REPLICA_TAKEN,
    SL_REPLICA_AWAY, /* with a device that finishes later */
    SL_REPLICA_COMPLETE,
} sl_replica_state;

typedef struct {
    sl_station *station;
    void *context; /* the device's */
    _Atomic sl_replica_state state;
    sl_part **parts;
    size_t count;
    size_t done, trying; /* parts[done] and on are in the batch; fewer than all after a failure */
    sl_tensor *tensors;  /* the batch's inputs, then its outputs */
    sl_batch batch;
    sl_stopwatch *stopwatch;
    sl_carry carry;
    int64_t sent_ns;      /* when the batch went to an accelerator; else 0 */
    struct sl_scan *scan; /* while it steps through the parts that it is trying */
    /* As in sl_stage_work. Only whoever has the replica writes them, while the loop reads. */
    _Atomic uint64_t rows, batches[SL_BATCH_CLASSES], device_ns, device_faults;
} sl_replica;

/* On a zeroed one, for batches of up to that many parts. sl_replica_deinit is due even after a
 * failure. */
sl_code sl_replica_init(sl_replica *replica, sl_station *station, size_t most_parts, sl_status *st);
void sl_replica_deinit(sl_replica *replica);

/* Sets the stage, rows and step of the event that sl_replica_run is about to be. */
void sl_replica_describe(const sl_replica *replica, sl_trace_event *event);
/* Runs it and passes its parts on, or leaves it with a device that finishes later. Never blocks. */
void sl_replica_run(sl_replica *replica, int threads, int64_t now_ns);
