#include "scheduler/cgroup.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine/status.h"

/* Number `index` of a file's first line; 0 for none, as where the file says "max". */
static int64_t read_number(const char *folder, const char *name, int index) {
    char path[PATH_MAX], line[64] = "", *at = line;
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file) return 0;
    if (!fgets(line, sizeof line, file)) line[0] = '\0';
    fclose(file);
    int64_t number = 0;
    for (int i = 0; i <= index; i++) number = strtoll(at, &at, 10);
    return number;
}

static void limit_cores(sl_cgroup_limits *limits, int64_t quota, int64_t period) {
    if (quota > 0 && period > 0) limits->cores = SL_MIN(limits->cores, (quota - 1) / period + 1);
}

static void limit_memory(sl_cgroup_limits *limits, int64_t bytes) {
    if (bytes > 0) limits->memory_bytes = SL_MIN(limits->memory_bytes, bytes);
}

/* A parent's limit holds too, and a container sees its own group at the mount's top. */
static void read_upwards(sl_cgroup_limits *limits, const char *root, const char *mount,
                         char *group) {
    for (char *end = group + strlen(group); end; end = strrchr(group, '/')) {
        char folder[PATH_MAX];
        *end = '\0';
        snprintf(folder, sizeof folder, "%s/sys/fs/cgroup/%s%s", root, mount, group);
        limit_cores(limits, read_number(folder, "cpu.max", 0), read_number(folder, "cpu.max", 1));
        limit_cores(limits, read_number(folder, "cpu.cfs_quota_us", 0),
                    read_number(folder, "cpu.cfs_period_us", 0));
        limit_memory(limits, read_number(folder, "memory.max", 0));
        limit_memory(limits, read_number(folder, "memory.limit_in_bytes", 0));
    }
}

sl_cgroup_limits sl_cgroup_read(const char *root) {
    sl_cgroup_limits limits = {INT64_MAX, INT64_MAX};
    char line[PATH_MAX];
    snprintf(line, sizeof line, "%s/proc/self/cgroup", root);
    FILE *file = fopen(line, "re");
    if (!file) return limits;
    while (fgets(line, sizeof line, file)) { /* ID:CONTROLLERS:PATH */
        char *rest = line;
        strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":");
        if (rest) read_upwards(&limits, root, controllers, strsep(&rest, "\n"));
    }
    fclose(file);
    return limits;
}
