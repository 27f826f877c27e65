/* Tensors in the Open Inference Protocol. Any thread may call these. */
#pragma once

#include "io/http/route.h"

const char *sl_oip_type_name(sl_dtype dtype);
/* [2,3], with -1 for a size that is not fixed. `symbols` is NULL for a tensor with data. */
void sl_oip_write_shape(sl_page *page, const sl_symbols *symbols, const sl_tensor *tensor);

/* Reads one entry of `inputs` into an absent tensor, taking its bytes from the start of
 * call->binary if it is binary. After a failure the caller releases the tensor. */
sl_code sl_oip_read_tensor(sl_http_call *call, const json_t *entry, const sl_terminal *input,
                           sl_tensor *out_tensor);
/* Refuses the parameters that name shared memory or ask for classes. */
sl_code sl_oip_check_parameters(sl_http_call *call, const json_t *parameters);

sl_code sl_oip_write_json_data(sl_http_call *call, const sl_tensor *tensor);
int64_t sl_oip_binary_size(const sl_tensor *tensor);
void sl_oip_write_binary(sl_page *page, const sl_tensor *tensor);
