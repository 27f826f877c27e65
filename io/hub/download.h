/* Brings one file from the hub into the cache. */
#pragma once

#include "io/hub/cache.h"
#include "io/hub/client.h"

/* Afterwards the snapshot's file has the size and checksum that the hub gives for it. A blob that
 * already has them is kept. A failure leaves nothing that could pass for the file. */
sl_code sl_hub_download(sl_hub_client *client, const sl_hub_cache *cache, const char *file,
                        bool progress, sl_status *st);
