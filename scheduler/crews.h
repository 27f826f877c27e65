/* Which workers may form a team, and which are woken first. Pure functions, as in placement.h. */
#pragma once

#include "scheduler/placement.h"

/* A crew is up to `team` neighbouring workers on one NUMA node that the same groups have named, all
 * on first hardware threads or none. Gives each worker its crew's first one, which leads it. */
void sl_crews_form(const sl_machine *machine, const sl_demand demands[], size_t count, int team,
                   int out_leaders[]);

/* All workers, in the order in which to wake them for a stage: physical cores before their
 * siblings, then the crews of its own cores before others, and then leaders first, so that as many
 * batches as possible can have a team. */
void sl_crews_order_calls(const sl_machine *machine, const int leaders[], const sl_share *share,
                          int out_workers[]);
