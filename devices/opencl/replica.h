/* A replica is a command queue. These are the functions of an sl_device. */
#pragma once

#include "engine/device.h"

void *sl_cl_replica_create(const void *built, int64_t limit_bytes);
void sl_cl_replica_destroy(void *replica);
void sl_cl_submit(void *replica, sl_batch *batch);
