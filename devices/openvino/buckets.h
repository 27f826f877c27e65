/* Padding a batch to one of a few shapes, for a device that compiles a model for each. */
#pragma once

#include "devices/openvino/pass.h"

/* As sl_device has it. */
int64_t sl_ov_bucket(int64_t size);

/* Runs `padded` on the inputs with more rows and tokens, as far as that changes no answer and
 * breaks no limit. False if they keep their shapes; `padded` is then clear. */
bool sl_ov_pad(sl_ov_pass *padded, const sl_tensor in[], int64_t limit_bytes);

/* A new reference to the part of a padded value that the batch itself has. */
sl_code sl_ov_cut_back(const sl_tensor *padded, const sl_dim shape[], sl_tensor *out_cut,
                       sl_status *st);
