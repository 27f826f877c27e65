#include "scheduler/machine.h"

#include <errno.h>
#include <hwloc.h>
#include <string.h>
#include <unistd.h>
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

static void add_worker(sl_machine *machine, hwloc_obj_t unit, int first_thread, sl_cores *nodes) {
    int worker = machine->workers++, node = hwloc_bitmap_first(unit->nodeset);
    machine->order[worker] = (int)unit->os_index;
    machine->first_thread[worker] = first_thread;
    machine->node[worker] = node >= 0 && node < SL_MAX_CORES ? node : 0;
    sl_cores_add(nodes, machine->node[worker]);
}

static void order_cores(sl_machine *machine) {
    sl_cores nodes = {0};
    for (int sibling = 0; sibling <= 1; sibling++) {
        hwloc_obj_t unit = NULL, last_core = NULL;
        int cores = 0;
        while ((unit = hwloc_get_next_obj_by_type(machine->topology, HWLOC_OBJ_PU, unit))) {
            if (unit->os_index >= SL_MAX_CORES ||
                !sl_cores_has(&machine->cores, (int)unit->os_index))
                continue;
            bool shares_core = unit->parent->type == HWLOC_OBJ_CORE && unit->parent == last_core;
            last_core = unit->parent;
            cores += !shares_core;
            if (shares_core == sibling) add_worker(machine, unit, cores - 1, &nodes);
        }
    }
    machine->numa_nodes = sl_cores_count(&nodes);
}

void sl_machine_survey(sl_machine *machine, int64_t quota) {
    order_cores(machine);
    machine->pinned = quota >= machine->workers;
    if (machine->pinned) return;
    machine->workers = (int)quota;
    machine->numa_nodes = 1;
    for (int worker = 0; worker < machine->workers; worker++) {
        machine->first_thread[worker] = worker;
        machine->node[worker] = 0;
    }
}

sl_code sl_machine_init(sl_machine *machine, const sl_scheduler_settings *settings, sl_status *st) {
    *machine = (sl_machine){0};
    SL_TRY(read_allowed(machine, st));
    if (check_within(&settings->cores, &machine->cores, st) != SL_OK)
        return sl_context(st, "--cores");
    if (sl_cores_count(&settings->cores) > 0) machine->cores = settings->cores;
    sl_cgroup_limits limits = sl_cgroup_read("");
    sl_machine_survey(machine, limits.cores);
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

bool sl_machine_bind(const sl_machine *machine, const void *data, size_t bytes,
                     const sl_cores *nodes) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE), head = -(uintptr_t)data & (page - 1);
    if (bytes < head + page) return true;
    hwloc_bitmap_t set = hwloc_bitmap_alloc();
    bool bound = set;
    for (int node = 0; bound && node < SL_MAX_CORES; node++)
        if (sl_cores_has(nodes, node)) bound = hwloc_bitmap_set(set, (unsigned)node) == 0;
    bound = bound && hwloc_set_area_membind(machine->topology, (const char *)data + head,
                                            (bytes - head) / page * page, set,
                                            sl_cores_count(nodes) > 1 ? HWLOC_MEMBIND_INTERLEAVE
                                                                      : HWLOC_MEMBIND_BIND,
                                            HWLOC_MEMBIND_BYNODESET | HWLOC_MEMBIND_MIGRATE) == 0;
    hwloc_bitmap_free(set);
    return bound;
}

sl_cores sl_machine_workers_on(const sl_machine *machine, const sl_cores *cores) {
    sl_cores workers = {0};
    for (int worker = 0; worker < machine->workers; worker++)
        if (!machine->pinned || sl_cores_has(cores, machine->order[worker]))
            sl_cores_add(&workers, worker);
    return workers;
}

sl_cores sl_machine_crowded(const sl_machine *machine, const sl_cores *workers) {
    sl_cores taken = {0}, crowded = {0};
    for (int worker = 0; worker < machine->workers; worker++)
        if (!sl_cores_has(workers, worker)) sl_cores_add(&taken, machine->first_thread[worker]);
    for (int worker = 0; worker < machine->workers; worker++)
        if (sl_cores_has(workers, worker) && sl_cores_has(&taken, machine->first_thread[worker]))
            sl_cores_add(&crowded, worker);
    return crowded;
}

sl_code sl_machine_place(const sl_machine *machine, const sl_stage *stage,
                         sl_placement *out_placement, sl_status *st) {
    const sl_group *group = &stage->settings;
    if (check_within(&group->cores, &machine->cores, st) != SL_OK)
        return sl_context(st, "group '%s'", group->name);
    int named = sl_cores_count(&group->cores);
    int cores = named ? SL_MIN(named, machine->workers) : machine->workers;
    int replicas = stage->device && stage->device->streams ? stage->device->streams : cores;
    *out_placement = (sl_placement){group->replicas ? group->replicas : replicas,
                                    sl_machine_batch_bytes(machine)};
    return SL_OK;
}
