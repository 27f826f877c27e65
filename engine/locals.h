/* What operators keep in one replica; see sl_call_local. A zeroed one is empty. */
#pragma once

#include "engine/op.h"

struct sl_locals {
    struct sl_local *first;
};

void *sl_locals_find(const sl_locals *locals, const void *key); /* NULL if nothing is kept */
void sl_locals_deinit(sl_locals *locals);
