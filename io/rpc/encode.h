/* Tensors, results and errors as MessagePack. Any thread may call these. */
#pragma once

#include <msgpack.h>

#include "engine/request.h"
#include "io/net/bytes.h"

/* Packs a string, with '?' for each byte that is not UTF-8: clients refuse a reply that has one,
 * and errors quote what users sent. */
void sl_pack_text(msgpack_packer *packer, const char *text);
/* Whether the format can say a dense tensor's size; fails with SL_TOO_LARGE. */
sl_code sl_check_packable(const sl_tensor *tensor, sl_status *st);
/* {dtype, shape, data}, of a tensor that passed sl_check_packable. */
void sl_pack_tensor(msgpack_packer *packer, const sl_tensor *tensor);
/* A map of such tensors, without the absent ones. */
void sl_pack_inputs(msgpack_packer *packer, const char *const names[], const sl_tensor inputs[],
                    size_t count);
void sl_pack_error(msgpack_packer *packer, const sl_status *failure); /* {code, message} */

/* Packs something small into a buffer of its own. */
typedef struct {
    msgpack_packer packer;
    sl_bytes bytes;
    bool failed;
} sl_packing;

msgpack_packer *sl_packing_begin(sl_packing *packing);
/* What was packed, or NULL without memory. */
sl_buffer *sl_packing_end(sl_packing *packing);

/* The error in a buffer of its own, or NULL without memory. */
sl_buffer *sl_encode_error(const sl_status *failure);
/* The map of the request's wanted outputs, in a new buffer. */
sl_code sl_pack_outputs(const sl_request *request, sl_buffer **out_packed, sl_status *st);
/* The same as an sl_request's `encode`. */
sl_code sl_encode_outputs(sl_request *request, sl_status *st);
