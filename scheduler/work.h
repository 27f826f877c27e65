/* The work of stages over reloads, in which a stage continues the one of its name. For the loop. */
#pragma once

#include "scheduler/lane.h"

/* Adds what `lane` has done in the stage that is named as `station`, if it has one. */
void sl_work_add(sl_stage_work *sum, const sl_lane *lane, const sl_station *station, int workers);
/* Leaves the work of a lane that has finished to its pipeline's, of the `current` ones. */
void sl_work_bequeath(const sl_lane *finished, sl_lane *const current[], int workers);
/* Gives a new lane what the one that it replaces had inherited. */
void sl_work_carry_over(sl_lane *fresh, const sl_lane *old);
/* The time in one of a station's nodes, over its own replicas alone. */
int64_t sl_work_node_ns(const sl_station *station, size_t node);
