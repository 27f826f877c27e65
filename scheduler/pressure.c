#include "scheduler/pressure.h"

#include "engine/units.h"

enum { LEAST_ANSWERS = 16 };
static const int64_t alert_ns = 2000000000, least_span_ns = 50000000;
/* The rest of a timeout is for the way there and back, and for errors of the guess. */
static const double waiting_share = 0.5;

static void count_busy_time(sl_pressure *pressure, int64_t now_ns) {
    if (pressure->busy_since_ns) pressure->busy_ns += now_ns - pressure->busy_since_ns;
    pressure->busy_since_ns = now_ns;
}

void sl_pressure_set_busy(sl_pressure *pressure, bool busy) {
    count_busy_time(pressure, sl_now_ns());
    if (!busy) pressure->busy_since_ns = 0;
}

void sl_pressure_note_expiry(sl_pressure *pressure, int64_t now_ns) {
    pressure->alert_until_ns = now_ns + alert_ns;
}

static void measure(sl_pressure *pressure, int64_t timeout_ns, int64_t now_ns) {
    if (pressure->busy_since_ns) count_busy_time(pressure, now_ns);
    if (pressure->busy_ns < least_span_ns ||
        (pressure->answers < LEAST_ANSWERS && pressure->busy_ns < timeout_ns))
        return;
    double rate = (double)pressure->answers / (double)pressure->busy_ns;
    double earlier = pressure->answers_per_ns;
    pressure->answers_per_ns = earlier > 0 ? earlier + (rate - earlier) / 4 : rate;
    pressure->busy_ns = pressure->answers = 0;
}

bool sl_pressure_refuses(sl_pressure *pressure, int64_t ahead, int64_t timeout_ns, int64_t now_ns) {
    measure(pressure, timeout_ns, now_ns);
    if (now_ns >= pressure->alert_until_ns ||
        (double)ahead <= waiting_share * (double)timeout_ns * pressure->answers_per_ns)
        return false;
    sl_pressure_note_expiry(pressure, now_ns); /* or the overload would come back */
    return true;
}
