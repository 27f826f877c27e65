/* Runs a stage's batches, one at a time, as sl_device describes it. */
#pragma once

#include "devices/openvino/stage.h"

void *sl_ov_replica_create(const void *built, int64_t limit_bytes);
void sl_ov_replica_destroy(void *replica);
void sl_ov_submit(void *replica, sl_batch *batch);
