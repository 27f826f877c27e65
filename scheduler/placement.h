/* Which workers serve which stage. These are pure functions of the machine and of what the stages
 * ask for, and every set that they give holds workers' numbers unless it says otherwise. */
#pragma once

#include "scheduler/machine.h"

typedef struct {
    const sl_plan *pipeline; /* one pipeline's stages stand together; only compared here */
    const sl_cores *named;   /* its group's cores, or NULL */
    int replicas;
    double load; /* the cores that it keeps busy */
    bool behind; /* work waits for it, so that its pipeline could use more */
} sl_demand;

/* Before anything is measured, every pipeline counts as behind, and loads are the planner's. */
sl_demand sl_demand_guess(const sl_plan *plan, const sl_stage *stage, int replicas);

typedef enum {
    SL_PLACED_NAMED,
    SL_PLACED_BY_LOAD,
    SL_PLACED_ANYWHERE, /* too small for cores of its own, so it has its turn on all shared ones */
} sl_placed;

extern const char *const sl_placed_names[];

typedef struct {
    sl_placed how;
    double due;       /* cores, as a fraction */
    sl_cores allowed; /* that may run it */
    sl_cores first;   /* of those, the ones that do so before they help other stages */
    sl_cores nodes;   /* the NUMA nodes for its memory; empty where any will do */
} sl_share;

/* The workers that no group has named, or all if there are none. */
sl_cores sl_shared_workers(const sl_machine *machine, const sl_demand demands[], size_t count);

/* Pipelines get equal shares of the shared cores, less what one does not need, and divide theirs
 * among their stages by load. False without memory. */
bool sl_place_stages(const sl_machine *machine, const sl_demand demands[], size_t count,
                     sl_share out_shares[]);

/* The system's numbers of the cores that serve it first. */
sl_cores sl_share_cores(const sl_machine *machine, const sl_demand *demand, const sl_share *share);
