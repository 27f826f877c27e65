#include "scheduler/machine.h"

#include <errno.h>
#include <hwloc.h>
#include <string.h>
#include <uv.h>

#include "scheduler/cgroup.h"

static sl_code read_allowed(sl_machine *machine, sl_status *st) {
    if (hwloc_topology_init(&machine->topology) != 0) return sl_no_memory(st);
    hwloc_bitmap_t mask = hwloc_bitmap_alloc();
    bool known = mask && hwloc_topology_load(machine->topology) == 0 &&
                 hwloc_get_cpubind(machine->topology, mask, HWLOC_CPUBIND_THREAD) == 0;
    for (unsigned core = 0; known && core < SL_MAX_CORES; core++)
        if (hwloc_bitmap_isset(mask, core) && hwloc_get_pu_obj_by_os_index(machine->topology, core))
            sl_cores_add(&machine->cores, (int)core);
    hwloc_bitmap_free(mask);
    if (sl_cores_count(&machine->cores) > 0) return SL_OK;
    return sl_fail(st, SL_IO, "cannot find this machine's cores: %s", strerror(errno));
}

static sl_code check_within(const sl_cores *wanted, const sl_cores *allowed, sl_status *st) {
    for (int core = 0; core < SL_MAX_CORES; core++)
        if (sl_cores_has(wanted, core) && !sl_cores_has(allowed, core))
            return sl_fail(st, SL_INVALID_INPUT, "core %d is not among the usable cores, %s", core,
                           sl_cores_text(allowed).text);
    return SL_OK;
}

static void order_cores(sl_machine *machine) {
    for (int sibling = 0; sibling <= 1; sibling++) {
        hwloc_obj_t unit = NULL, last_core = NULL;
        while ((unit = hwloc_get_next_obj_by_type(machine->topology, HWLOC_OBJ_PU, unit))) {
            if (unit->os_index >= SL_MAX_CORES ||
                !sl_cores_has(&machine->cores, (int)unit->os_index))
                continue;
            bool shares_core = unit->parent->type == HWLOC_OBJ_CORE && unit->parent == last_core;
            last_core = unit->parent;
            if (shares_core == sibling) machine->order[machine->workers++] = (int)unit->os_index;
        }
    }
}

sl_code sl_machine_init(sl_machine *machine, const sl_scheduler_settings *settings, sl_status *st) {
    *machine = (sl_machine){0};
    SL_TRY(read_allowed(machine, st));
    if (check_within(&settings->cores, &machine->cores, st) != SL_OK)
        return sl_context(st, "--cores");
    if (sl_cores_count(&settings->cores) > 0) machine->cores = settings->cores;
    order_cores(machine);

    sl_cgroup_limits limits = sl_cgroup_read("");
    machine->pinned = limits.cores >= machine->workers;
    if (!machine->pinned) machine->workers = (int)limits.cores;
    int64_t memory = SL_MIN(limits.memory_bytes, (int64_t)uv_get_total_memory());
    machine->memory_bytes = settings->memory_bytes ? settings->memory_bytes : memory / 2;
    return SL_OK;
}

void sl_machine_deinit(sl_machine *machine) {
    if (machine->topology) hwloc_topology_destroy(machine->topology);
    machine->topology = NULL;
}

void sl_machine_pin(const sl_machine *machine, int worker) {
    if (!machine->pinned) return;
    hwloc_obj_t unit =
        hwloc_get_pu_obj_by_os_index(machine->topology, (unsigned)machine->order[worker]);
    hwloc_set_cpubind(machine->topology, unit->cpuset, HWLOC_CPUBIND_THREAD);
}

sl_code sl_machine_place(const sl_machine *machine, const sl_stage *stage,
                         sl_placement *out_placement, sl_status *st) {
    const sl_group *group = &stage->settings;
    if (check_within(&group->cores, &machine->cores, st) != SL_OK)
        return sl_context(st, "group '%s'", group->name);
    sl_placement placement = {.cores =
                                  sl_cores_count(&group->cores) ? group->cores : machine->cores};
    for (int worker = 0; worker < machine->workers; worker++)
        if (!machine->pinned || sl_cores_has(&placement.cores, machine->order[worker]))
            sl_cores_add(&placement.workers, worker);
    placement.replicas = group->replicas
                             ? group->replicas
                             : SL_MIN(sl_cores_count(&placement.cores), machine->workers);
    placement.replica_bytes = sl_machine_batch_bytes(machine);
    *out_placement = placement;
    return SL_OK;
}
