/* Shows one download on standard error: a bar on a terminal, and a few plain lines elsewhere. */
#pragma once

#include "engine/status.h"

/* A zeroed one shows nothing. */
typedef struct {
    const char *name;
    int64_t total_bytes, shown_ns;
    bool terminal;
} sl_hub_progress;

sl_hub_progress sl_hub_progress_begin(const char *name, int64_t total_bytes); /* borrows name */
void sl_hub_progress_update(sl_hub_progress *progress, int64_t done_bytes);
void sl_hub_progress_end(sl_hub_progress *progress, int64_t done_bytes);
