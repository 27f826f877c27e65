/* What the process has used. Any thread may ask. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct {
    double start_s; /* since 1970: when this code was loaded */
    double uptime_s, cpu_s;
    size_t resident_bytes; /* 0 if the system does not say */
} sl_process_usage;

sl_process_usage sl_process_measure(void);
int64_t sl_thread_cpu_ns(void); /* of the calling thread */
