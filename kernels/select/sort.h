/* Ordering a list of candidates. No input makes either function slow. */
#pragma once

#include <stddef.h>

#include "kernels/select/loops.h"

/* Drops entries until between k and `most` are left, among them the k best. Of equal keys the
 * earlier is better, and the order is kept. Returns a key that the k best all reach. */
int32_t sl_ranking_trim(const sl_select_kernels *kernels, sl_ranking *list, int64_t k,
                        int64_t most);

/* Puts greater keys first and leaves equal ones in their order. */
void sl_ranking_sort(const sl_select_kernels *kernels, sl_ranking *list, void *scratch);
size_t sl_ranking_sort_bytes(int64_t count); /* of that scratch; enough for fewer entries too */
