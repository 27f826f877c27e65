/* A device that would round integers cannot work out positions and masks. In a stage of their own
 * on the CPU, those would fix the number of tokens before it is padded to a bucket. So such nodes
 * stay in the device's stage, and the host runs them there. */
#pragma once

#include "engine/plan.h"

typedef struct sl_ov_chore sl_ov_chore;

/* Whether the node computes with integers, which the device would round. */
bool sl_ov_would_round(const sl_device *device, const sl_node *node);
/* Whether it is such a node, or makes bools, and follows from constants, sizes and tokens alone. */
bool sl_ov_is_chore(const sl_device *device, const sl_node *node);

/* Prepares the stage's chores, as a list that the caller destroys even after a failure. */
sl_code sl_ov_chores_create(const sl_graph *graph, const sl_stage *stage, sl_ov_chore **out_chores,
                            sl_status *st);
void sl_ov_chores_destroy(sl_ov_chore *chores);

/* NULL if the node is none of them. */
const sl_ov_chore *sl_ov_chore_of(const sl_ov_chore *chores, const sl_node *node);
/* Reads and sets tensors[], which go by the values' ids. Any thread may call it. */
sl_code sl_ov_chore_run(const sl_ov_chore *chore, sl_tensor tensors[], int64_t limit_bytes,
                        sl_status *st);
