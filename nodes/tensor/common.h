/* What the operators of this folder share. */
#pragma once

#include "kernels/copy/copy.h"
#include "nodes/tensor/ops.h"
#include "nodes/tensor/shapes.h"

/* Rows of port tables. */
#define SL_DATA_PORT(port)                                                                         \
    { .name = (port), .types = SL_ANY_TYPE, .flags = SL_PORT_T | SL_PORT_STRIDED }
#define SL_LIST_PORT(port, more)                                                                   \
    { .name = (port), .types = SL_INDICES, .flags = SL_PORT_PARAMETER | (more) }

extern const sl_port sl_data_input[], sl_data_output[]; /* x alone, and y alone */

/* A parameter with at most one number for each axis. While planning they may be symbolic. */
typedef struct {
    int count;
    sl_dim at[SL_MAX_RANK];
} sl_list;

/* Reads a parameter; one that is left out is empty. */
sl_code sl_list_read(const sl_call *call, int input, sl_list *out_list);
/* The same, refusing negative numbers. */
sl_code sl_list_read_sizes(const sl_call *call, int input, sl_list *out_list);
bool sl_list_known(const sl_call *call, const sl_list *list);

/* Turns distinct, possibly negative axes into 0..rank-1, and gives a bit for each. `what` names the
 * list in errors. out_axes has room for `rank`, and may be `axes`. */
sl_code sl_resolve_axes(const sl_call *call, const char *what, const int64_t axes[], int count,
                        int rank, int64_t out_axes[], unsigned *out_set);
/* Removes the axes in `set`, which must have size 1, from a shape and its strides. */
sl_code sl_drop_axes(const sl_call *call, sl_tensor *tensor, unsigned set);
/* Ends a reshape whose outputs' ranks only the run can tell. */
sl_code sl_leave_rank_unknown(sl_call *call);

sl_code sl_check_rank(const sl_call *call, int rank);
/* Refuses a shape whose sizes or strides would overflow, even if it is empty. */
sl_code sl_check_size(const sl_call *call, const sl_tensor *tensor);
/* Gives output 0 the shape of `shaped`, once sl_check_size passes it. */
sl_code sl_give_shape(sl_call *call, const sl_tensor *shaped);

/* How many steps of a positive size start within `span`; 0 for a span below 1. */
sl_dim sl_step_count(sl_symbols *symbols, sl_dim span, sl_dim step);

/* The address that lies `elements` on from the tensor's data. */
static inline void *sl_element_at(const sl_tensor *tensor, int64_t elements) {
    return (char *)tensor->data + elements * (int64_t)sl_dtype_size(tensor->dtype);
}
/* Zero, false or the empty string. */
const void *sl_blank_element(sl_dtype dtype);
/* A borrowed view of `count` entries of an axis, from `first`. */
sl_tensor sl_narrow(const sl_tensor *tensor, int axis, int64_t first, int64_t count);
/* Gives an output the data and strides of a view of its own shape. */
void sl_show_view(sl_tensor *output, const sl_tensor *view);
sl_copy sl_copy_between(const sl_tensor *to, const sl_tensor *from);
/* sl_tensor_copy, on the copy kernel and the call's team. */
void sl_move_elements(const sl_call *call, const sl_tensor *to, const sl_tensor *from);
/* run for an operator with one output, whose view never fails. */
sl_code sl_copy_view(sl_call *call);
