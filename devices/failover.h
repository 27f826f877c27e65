/* Stands between the scheduler and an accelerator, counts its faults, and runs a stage on the host
 * once the accelerator has failed that stage's batches several times in a row. */
#pragma once

#include "engine/plan.h"

enum { SL_FAULTS_BEFORE_FAILOVER = 3 };

typedef struct {
    sl_device device;
    const sl_device *guarded;
} sl_guarded_device;

void sl_guarded_device_init(sl_guarded_device *self, const sl_device *guarded,
                            const sl_device *host);
