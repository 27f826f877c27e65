/* Runs a graph while a target loads, as a server would: fused, batched and on every core. */
#pragma once

#include "io/config/config.h"

sl_evaluator sl_target_evaluate; /* its context is the sl_target_settings */
