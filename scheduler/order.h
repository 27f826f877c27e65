/* Chooses a batch where parts may not go just when their turn comes: they wait for earlier parts of
 * their stream, or for a rate limit. Only a station's chooser calls these. */
#pragma once

#include "scheduler/station.h"

/* As sl_batch_choose, from the lobby, but the choice may be empty. *out_due_ns is then when a rate
 * limit will let a part pass, or 0. */
sl_choice sl_order_choose(sl_station *station, size_t most, size_t out_chosen[],
                          int64_t *out_due_ns);
/* Takes back a choice at a station without a rate limit. */
void sl_order_undo(sl_station *station, const size_t chosen[], size_t count);
/* Gives a chosen batch its streams' memories. */
void sl_order_lock(const sl_station *station, sl_part *const parts[], size_t count);
/* Whoever ran that batch gives them back, before it passes the parts on. */
void sl_order_unlock(const sl_station *station, sl_part *const parts[], size_t count);
