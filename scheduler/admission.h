/* Which requests may run, and the one reply that each gets. Every function is called on the loop.
 */
#pragma once

#include "scheduler/lane.h"

typedef struct {
    int64_t max_requests, max_bytes;
    int64_t requests, bytes; /* admitted, until they land */
    sl_flights open;         /* all that have not landed, oldest first */
    sl_flights waiting;      /* those not admitted yet */
    size_t unanswered;
    bool closed; /* to new requests */
} sl_admission;

void sl_admission_init(sl_admission *admission, int64_t max_requests, int64_t max_bytes);

/* Takes the request. Returns its deadline if it has one and is still open, else 0. */
int64_t sl_admission_submit(sl_admission *admission, sl_lane *lane, sl_request *request);
/* Answers a flight now, unless it has its answer, and skips what is left of its work. The flight
 * stays valid until it lands. */
void sl_admission_abort(sl_admission *admission, sl_flight *flight, sl_code code, const char *why);
/* Answers and ends a flight that came through the inbox. */
void sl_admission_land(sl_admission *admission, sl_flight *flight);
/* Admits the waiting flights that now fit. */
void sl_admission_tidy(sl_admission *admission);

/* Answers those past their deadline, and returns the next deadline, or 0. */
int64_t sl_admission_expire(sl_admission *admission, int64_t now_ns);
/* Answers all SL_UNAVAILABLE, and returns how many that were. */
size_t sl_admission_cut_off(sl_admission *admission);
