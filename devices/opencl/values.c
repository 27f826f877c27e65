/* Where a bridge finds its operands, and how it changes their layout. */
#include "devices/opencl/bridge.h"

/* Any address would do that no buffer's length can wrap, from either side. */
static char *origin(void) {
    return (char *)(UINTPTR_MAX / 4 + 1); // NOLINT(performance-no-int-to-ptr)
}

sl_cl_view sl_cl_dense_view(const sl_tensor *like, cl_mem memory) {
    sl_cl_view view = {sl_tensor_shaped(like->dtype, like->rank, like->shape), memory};
    sl_tensor_attach(&view.tensor, origin());
    return view;
}

int sl_cl_offset(const sl_cl_view *view) {
    if (view->tensor.dtype == SL_NONE) return 0;
    return (int)(((char *)view->tensor.data - origin()) /
                 (ptrdiff_t)sl_dtype_size(view->tensor.dtype));
}

sl_cl_view sl_cl_in(sl_cl_job *job, int input) {
    if (input >= job->call->in_count || !job->call->in[input]) return (sl_cl_view){0};
    sl_cl_value *value = &job->values[job->step->in[input]];
    if (value->device.tensor.dtype != SL_NONE) return value->device;
    value->block = sl_cl_take_block(job->queue, &value->host);
    value->device = sl_cl_dense_view(&value->host, value->block ? value->block->memory : NULL);
    sl_cl_upload(job->queue, value->device.memory, value->host.data, sl_tensor_bytes(&value->host));
    return value->device;
}

sl_cl_view sl_cl_out(const sl_cl_job *job, int output) {
    return job->values[job->step->out[output]].device;
}

sl_cl_view sl_cl_temporary(sl_cl_job *job, const sl_tensor *like) {
    sl_cl_block *block = sl_cl_take_block(job->queue, like);
    if (block && !sl_array_push(&job->temporaries, block)) (void)sl_no_memory(&job->queue->status);
    return sl_cl_dense_view(like, block ? block->memory : NULL);
}

sl_cl_view sl_cl_dense(sl_cl_job *job, sl_cl_view view) {
    if (view.tensor.dtype == SL_NONE) return view;
    if (sl_tensor_contiguous(&view.tensor) && sl_cl_offset(&view) == 0)
        return sl_cl_dense_view(&view.tensor, view.memory);
    const sl_cl_view copy = sl_cl_temporary(job, &view.tensor);
    sl_cl_copy_view(job, &copy, &view);
    return copy;
}

static int64_t stride_of(const sl_cl_view *view, int rank, int axis) {
    const int own = axis - (rank - view->tensor.rank);
    return own < 0 || view->tensor.shape[own] == 1 ? 0 : view->tensor.strides[own];
}

void sl_cl_lay_out(const sl_tensor *shape, const sl_cl_view views[], int count,
                   sl_cl_grid *out_grid, sl_cl_walk out_walks[]) {
    *out_grid = (sl_cl_grid){.count = (int)sl_tensor_count(shape), .shape = {1}};
    for (int v = 0; v < count; v++)
        out_walks[v] = (sl_cl_walk){(int)views[v].tensor.dtype, sl_cl_offset(&views[v])};
    for (int axis = 0; axis < shape->rank; axis++) {
        const int64_t size = shape->shape[axis];
        if (size == 1) continue;
        bool merges = out_grid->rank > 0;
        for (int v = 0; v < count && merges; v++)
            merges = out_walks[v].strides[out_grid->rank - 1] ==
                     sl_dim_mul(NULL, stride_of(&views[v], shape->rank, axis), size);
        const int last = merges ? out_grid->rank - 1 : out_grid->rank++;
        out_grid->shape[last] = (int)sl_dim_mul(NULL, size, merges ? out_grid->shape[last] : 1);
        for (int v = 0; v < count; v++)
            out_walks[v].strides[last] = (int)stride_of(&views[v], shape->rank, axis);
    }
}

/* The axis along which the source has no gaps, if turning tiles pays; else -1. */
static int turned_axis(const sl_cl_copy *copy, int side) {
    const int last = copy->grid.rank - 1;
    if (last < 1 || copy->to.strides[last] != 1 || copy->grid.shape[last] < side ||
        copy->from.strides[last] <= 1)
        return -1;
    for (int axis = 0; axis < last; axis++)
        if (copy->from.strides[axis] == 1 && copy->grid.shape[axis] >= side) return axis;
    return -1;
}

void sl_cl_copy_view(sl_cl_job *job, const sl_cl_view *to, const sl_cl_view *from) {
    sl_cl_queue *queue = job->queue;
    sl_cl_copy copy;
    sl_cl_walk walks[2];
    sl_cl_lay_out(&to->tensor, (const sl_cl_view[]){*to, *from}, 2, &copy.grid, walks);
    if (sl_cl_failed(queue) || copy.grid.count == 0) return;
    copy.to = walks[0];
    copy.from = walks[1];
    const int side = queue->stage->context->side;
    const int axis = turned_axis(&copy, side), last = copy.grid.rank - 1;
    if (axis < 0) {
        SL_CL_LAUNCH(queue, COPY, sl_cl_groups(queue, copy.grid.count), copy, to->memory,
                     from->memory);
        return;
    }
    sl_cl_transpose turn = {copy, copy.grid.shape[axis], copy.grid.shape[last],
                            copy.to.strides[axis], copy.from.strides[last]};
    turn.outer.grid.shape[axis] = turn.outer.grid.shape[last] = 1;
    int64_t groups = sl_cl_tiles(turn.rows, side) * sl_cl_tiles(turn.columns, side);
    for (int outer = 0; outer < last; outer++) groups *= turn.outer.grid.shape[outer];
    SL_CL_LAUNCH(queue, TRANSPOSE, groups, turn, to->memory, from->memory);
}
