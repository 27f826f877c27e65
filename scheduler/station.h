/* A stage at run time: the ring before it, the parts that wait there, and its replicas.
 * Any thread may call these, except where they say otherwise. */
#pragma once

#include "engine/ring.h"
#include "scheduler/batching.h"
#include "scheduler/duty.h"
#include "scheduler/replica.h"

/* What the stations of one pipeline share with its lane. */
typedef struct sl_course {
    _Atomic uint64_t turn; /* that the last stage has reached */
    _Atomic uint64_t batches, tokens, truncated;
    bool times_nodes;
    atomic_int returning; /* devices' threads that are still handing a replica back */
    void (*landed)(struct sl_course *course, sl_flight *first,
                   sl_flight *last); /* a list by next_landed; NULL only calls the loop */
    void (*made_room)(struct sl_course *course); /* in the first station */
    void (*returned)(struct sl_course *course,
                     sl_station *station); /* a device finished on its own thread */
} sl_course;

struct sl_station {
    const sl_stage *stage;
    sl_placement placement;
    sl_duty *duty;
    sl_course *course;
    const sl_traced_stage *traced; /* or NULL */
    sl_station *next;              /* NULL for the last */
    size_t index;
    bool ordered; /* it takes each stream's parts in order */
    bool reports; /* the loop wants to hear whenever parts have passed it */

    sl_ring *ring;
    _Atomic int64_t room;    /* parts that may still be promised a place */
    _Atomic int64_t waiting; /* in the ring and the lobby */
    _Atomic uint64_t taken;  /* into batches, ever */

    atomic_bool choosing;               /* guards the lobby; nobody waits for it */
    sl_part *lobby[SL_MOST_CONSIDERED]; /* by turn */
    size_t lobby_count;
    double full_ns; /* when a rate limit for all streams will have its whole burst again */
    /* Whatever may let a waiting part go counts as an event. After a look that found nothing to
     * take, the station waits for another event, or until a time, unless that is 0. */
    _Atomic uint64_t events, events_in_vain;
    _Atomic int64_t hold_until_ns;

    sl_replica *replicas;
    atomic_int vacant_replicas;
    sl_ring *returned; /* replicas whose device has finished, for a worker to take on */
    atomic_int returned_count;
    _Atomic int64_t quick_bytes; /* batches up to this size cost less than waking a worker */
};

/* On the loop. The caller has set stage, placement, course, next, index, ordered and reports, and
 * zeroed the rest. sl_station_deinit is due even after a failure, and needs the station to be
 * empty. */
sl_code sl_station_init(sl_station *station, sl_status *st);
void sl_station_deinit(sl_station *station);

/* How many parts may wait for it. */
int64_t sl_station_places(const sl_station *station);

/* Hands over parts whose places the caller has taken from station->room. */
void sl_station_send(sl_station *station, sl_part *const parts[], size_t count);

/* Makes all stations of its pipeline look at their parts again. */
void sl_station_stir_all(sl_station *station);

/* Whether sl_station_take is worth calling. */
bool sl_station_ready(sl_station *station);
/* A replica with work to do, or NULL. The same `hint` gets the same replica where that is vacant.
 */
sl_replica *sl_station_take(sl_station *station, int hint);
