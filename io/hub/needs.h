/* Which files of a repository loading reads. */
#pragma once

#include "io/hub/cache.h"

/* Puts a file in the snapshot, or learns that the repository has none of that name. Without
 * `out_present` the model loads either way, so a cached copy need not know of the file. */
typedef sl_code sl_hub_provide(void *context, const char *file, bool *out_present, sl_status *st);

/* Asks for each file in turn, since some name others. Fails if a required one is absent. */
sl_code sl_hub_gather(const sl_hub_cache *cache, const char *repository, sl_hub_provide *provide,
                      void *context, sl_status *st);
