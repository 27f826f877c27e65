#include "scheduler/crews.h"

#include <stdlib.h>

static bool is_sibling(const sl_machine *machine, int worker) {
    return machine->first_thread[worker] != worker;
}

static bool are_alike(const sl_machine *machine, const sl_demand demands[], size_t count, int a,
                      int b) {
    for (size_t i = 0; machine->pinned && i < count; i++)
        if (demands[i].named && sl_cores_has(demands[i].named, machine->order[a]) !=
                                    sl_cores_has(demands[i].named, machine->order[b]))
            return false;
    return machine->node[a] == machine->node[b] && is_sibling(machine, a) == is_sibling(machine, b);
}

void sl_crews_form(const sl_machine *machine, const sl_demand demands[], size_t count, int team,
                   int out_leaders[]) {
    for (int w = 0, leader = 0; w < machine->workers; w++) {
        if (w - leader == team || !are_alike(machine, demands, count, leader, w)) leader = w;
        out_leaders[w] = leader;
    }
}

static int by_value(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }

void sl_crews_order_calls(const sl_machine *machine, const int leaders[], const sl_share *share,
                          int out_workers[]) {
    sl_cores near = {0}, crowded = sl_machine_crowded(machine, &share->allowed);
    for (int w = 0; w < machine->workers; w++)
        if (sl_cores_has(&share->first, w)) sl_cores_add(&near, leaders[w]);
    for (int w = 0; w < machine->workers; w++) {
        /* A thread whose core runs another group's work is as slow as a second thread. */
        bool first_allowed = sl_cores_has(&share->allowed, machine->first_thread[w]);
        int rank = is_sibling(machine, w) && first_allowed ? 2 : sl_cores_has(&crowded, w);
        rank = rank * 2 + !sl_cores_has(&near, leaders[w]);
        rank = rank * 2 + (leaders[w] != w && !sl_cores_has(&share->first, w));
        rank = rank * SL_MAX_CORES + w - leaders[w];
        out_workers[w] = rank * SL_MAX_CORES + w;
    }
    qsort(out_workers, (size_t)machine->workers, sizeof(int), by_value);
    for (int i = 0; i < machine->workers; i++) out_workers[i] %= SL_MAX_CORES;
}
