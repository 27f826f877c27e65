/* The planner's operators on [images, channels / block, height, width, block]. To any other
 * operator that is an ordinary tensor. */
#pragma once

#include "engine/graph.h"

enum { SL_BLOCKED_RANK = 5 };

/* From [images, height, width, channels], and back. */
extern const sl_op sl_op_to_blocks, sl_op_from_blocks;

/* The shapes that those give. */
sl_tensor sl_shape_in_blocks(const sl_tensor *last, int64_t channels, int64_t block);
sl_tensor sl_shape_without_blocks(const sl_tensor *blocked, int64_t channels);
