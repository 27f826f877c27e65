/* The limits that Linux control groups, of version 1 or 2, put on this process. */
#pragma once

#include <stdint.h>

typedef struct {
    int64_t cores;        /* the quota, rounded up; INT64_MAX for none */
    int64_t memory_bytes; /* likewise */
} sl_cgroup_limits;

/* `root` stands before /proc and /sys; it is "" except in tests. */
sl_cgroup_limits sl_cgroup_read(const char *root);
