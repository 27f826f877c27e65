#include "engine/op.h"

#include <inttypes.h>
#include <string.h>

int sl_port_count(const sl_port *ports) {
    int count = 0;
    while (ports && ports[count].name) count++;
    return count;
}

int sl_attribute_count(const sl_attribute *attributes) {
    int count = 0;
    while (attributes && attributes[count].name) count++;
    return count;
}

const sl_port *sl_port_at(const sl_port *ports, int index) {
    while (index-- > 0 && ports[1].name) ports++;
    return ports;
}

sl_code sl_call_axis(const sl_call *call, int64_t axis, int rank, int *out_axis) {
    if (axis < -rank || axis >= rank)
        return sl_fail(call->st, SL_INVALID_INPUT, "axis %" PRId64 " is out of range for %d %s",
                       axis, rank, rank == 1 ? "axis" : "axes");
    *out_axis = (int)(axis < 0 ? axis + rank : axis);
    return SL_OK;
}

sl_code sl_same_shape(sl_call *call) {
    call->out[0]->rank = call->in[0]->rank;
    memcpy(call->out[0]->shape, call->in[0]->shape, sizeof call->in[0]->shape);
    return SL_OK;
}

static sl_dim from_end(const sl_tensor *tensor, int place) {
    return place <= tensor->rank ? tensor->shape[tensor->rank - place] : 1;
}

sl_code sl_broadcast_shape(const sl_call *call, sl_tensor *shape, const sl_tensor *other) {
    sl_dim dims[SL_MAX_RANK] = {0};
    int rank = SL_MAX(shape->rank, other->rank);
    for (int place = 1; place <= rank; place++)
        if (!sl_dim_broadcast(call->symbols, from_end(shape, place), from_end(other, place),
                              &dims[rank - place]))
            return sl_fail(call->st, SL_INVALID_INPUT, "shapes %s and %s do not broadcast",
                           sl_shape_text(call->symbols, shape).text,
                           sl_shape_text(call->symbols, other).text);
    shape->rank = rank;
    memcpy(shape->shape, dims, sizeof dims);
    return SL_OK;
}

int sl_broadcast_axis(const sl_call *call, int input, int axis) {
    return axis + call->out[0]->rank - call->in[input]->rank;
}

void sl_broadcast_strides(const sl_tensor *tensor, int rank, int64_t out_strides[]) {
    for (int i = 0; i < rank; i++) {
        int own = i - (rank - tensor->rank);
        out_strides[i] = own < 0 || tensor->shape[own] == 1 ? 0 : tensor->strides[own];
    }
}
