/* How a plugin's operator becomes an sl_op. */
#pragma once

#include "engine/graph.h"
#include "include/sluice_op.h"

/* table.c: checks the operator's tables and translates them, into the region. */
sl_code sl_plugin_translate(const sluice_op *theirs, sl_region *region, const sl_op **out_op,
                            sl_status *st);
uint32_t sl_plugin_type(sl_dtype dtype);

/* call.c: gives its functions to an operator whose tables are set and whose `detail` is theirs. */
void sl_plugin_connect(sl_op *op);
