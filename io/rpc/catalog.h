/* The result of `describe`: what a service's pipelines take and give. */
#pragma once

#include <msgpack.h>

#include "engine/service.h"
#include "io/rpc/client.h"

/* Packs `key` and a map from each pipeline's name to what `pack_one` packs for it. */
void sl_pack_pipelines(msgpack_packer *packer, const char *key, sl_service *service,
                       void (*pack_one)(msgpack_packer *packer, sl_service *service, size_t index));

/* The caller then packs `more` keys and values of its own. */
void sl_catalog_pack(msgpack_packer *packer, sl_service *service, size_t more);
/* Reads that back, into `region`. Fails with SL_IO where it has another form. */
sl_code sl_catalog_read(const msgpack_object *catalog, sl_region *region,
                        sl_rpc_pipeline **out_pipelines, size_t *out_count, sl_status *st);
