/* What a bridge works with. Its `run` enqueues the commands of one node, for outputs that have
 * their shapes and their memory and are not all empty. Failures stay in the queue's status. */
#pragma once

#include "devices/opencl/queue.h"

enum {
    SL_CL_FLOATS = SL_TYPE(SL_F32) | SL_TYPE(SL_F16),
    SL_CL_NUMBERS = SL_CL_FLOATS | SL_INTEGERS,
    SL_CL_TYPES = SL_CL_NUMBERS | SL_TYPE(SL_BOOL),
};

/* A tensor in a buffer. Its `data` is never read: it says, as a distance from a made-up address,
 * where in the buffer the tensor starts, so that the operators' own `view` and its helpers work. */
typedef struct {
    sl_tensor tensor;
    cl_mem memory;
} sl_cl_view;

/* A value during a batch. Either side may be absent. */
typedef struct {
    sl_tensor host;
    bool owns_host;
    sl_cl_view device;
    sl_cl_block *block; /* under `device`, unless that is resident */
} sl_cl_value;

typedef struct {
    sl_cl_queue *queue;
    sl_cl_value *values; /* as the stage's registers */
    const sl_cl_step *step;
    sl_call *call; /* has the shapes of all its tensors, and the data of those on the host */
    SL_ARRAY(sl_cl_block *) temporaries;
} sl_cl_job;

/* An sl_bridge's `how`. */
typedef struct sl_cl_how {
    void (*run)(sl_cl_job *job);
    unsigned kernels; /* that it may launch, beside those that copy */
    int detail;       /* for a `run` that several share */
    /* Optional. May set step->table, and add to stage->kernels. */
    sl_code (*prepare)(sl_cl_stage *stage, sl_cl_step *step, sl_status *st);
} sl_cl_how;

#define SL_CL_USES(KERNEL) (1u << SL_CL_##KERNEL)
#define SL_CL_HOW(...)                                                                             \
    .how = &(const sl_cl_how) { __VA_ARGS__ }

extern const sl_bridge sl_cl_elementwise_bridges[], sl_cl_move_bridges[], sl_cl_pick_bridges[],
    sl_cl_product_bridges[], sl_cl_line_bridges[], sl_cl_encoder_bridges[];

/* A dense tensor of that type and shape, at the start of the buffer. */
sl_cl_view sl_cl_dense_view(const sl_tensor *like, cl_mem memory);
/* In elements. */
int sl_cl_offset(const sl_cl_view *view);

/* An operand, with any strides; it is uploaded if need be. One that is left out is zeroed. */
sl_cl_view sl_cl_in(sl_cl_job *job, int input);
/* A result, which is dense and starts its buffer. */
sl_cl_view sl_cl_out(const sl_cl_job *job, int output);
/* Dense memory that lasts until the node's commands are enqueued. */
sl_cl_view sl_cl_temporary(sl_cl_job *job, const sl_tensor *like);
/* The view, if it is dense and starts its buffer, and else a temporary copy that does. */
sl_cl_view sl_cl_dense(sl_cl_job *job, sl_cl_view view);

static inline cl_mem sl_cl_dense_in(sl_cl_job *job, int input) {
    return sl_cl_dense(job, sl_cl_in(job, input)).memory;
}

/* A grid over `shape` with as few axes as possible, and a walk for each view, broadcast to it. */
void sl_cl_lay_out(const sl_tensor *shape, const sl_cl_view views[], int count,
                   sl_cl_grid *out_grid, sl_cl_walk out_walks[]);
/* Between views of one type; `from` is broadcast. */
void sl_cl_copy_view(sl_cl_job *job, const sl_cl_view *to, const sl_cl_view *from);

/* What bridges borrow from each other. */

/* y = op(x...), for an element-wise operator. It uses MAP. An operand that is left out is zeroed.
 */
void sl_cl_apply(sl_cl_job *job, const sl_op *op, const sl_attr attr[], const sl_cl_view *y,
                 const sl_cl_view x[3]);
/* Why that would not give the CPU's answer, or NULL. */
const char *sl_cl_cannot_apply(const sl_op *op, const sl_attr attr[], sl_dtype a, sl_dtype b);

/* Dense buffers; all but y and x may be NULL, and only float32 takes those. y may be x. */
typedef struct {
    cl_mem y, x, residual, gain, bias;
} sl_cl_norm_operands;

/* A layer norm of a tensor like `like`, from `axis` on. It uses LAYER_NORM. */
void sl_cl_normalise(sl_cl_job *job, const sl_tensor *like, int axis, double epsilon,
                     sl_cl_norm_operands operands);
