/* Operators that change the number of rows, or carry something from row to row. */
#pragma once

#include "engine/plan.h"

extern const sl_op *const sl_stream_ops[]; /* ends with NULL */

extern const sl_op sl_op_filter, sl_op_route, sl_op_merge, sl_op_rate_limit, sl_op_window;

/* The two ends of a state. `recall` gives each row the state before it, and `remember` names the
 * state after it. A plan runs neither: its scan stage does their work. In the sequential executor
 * each row is a stream's first. */
extern const sl_op sl_op_recall, sl_op_remember;
enum { SL_MOST_STATES = 64 };
enum { SL_RECALL_INITIAL, SL_RECALL_AXIS };   /* its attributes */
enum { SL_REMEMBER_STATE, SL_REMEMBER_NEXT }; /* its operands */

/* The symbol for the rows at which a condition has that value. */
sl_dim sl_rows_where(sl_symbols *symbols, const sl_value *condition, bool value);
/* rows_per_row for an operator that may keep every row. */
int64_t sl_row_for_row(const sl_node *node);

sl_pace sl_rate_limit_pace(const sl_node *node);
