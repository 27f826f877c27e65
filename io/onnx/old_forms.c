/* What opsets below 7 say in ways of their own. Any other old attribute is refused by name. */
#include <inttypes.h>
#include <string.h>

#include "io/onnx/step.h"
#include "nodes/tensor/ops.h"

/* Gives the second operand axes of size 1 at its end, so that it starts at `axis` of the first. */
static void line_up(sl_onnx_step *step, int64_t axis) {
    if (!sl_onnx_expect(step, 2, 2)) return;
    const int rank = step->in[0]->tensor.rank, own = step->in[1]->tensor.rank;
    if (rank == SL_UNKNOWN_RANK || own == SL_UNKNOWN_RANK)
        sl_onnx_refuse(step, SL_UNSUPPORTED, "broadcasting along an axis needs known ranks");
    else if (axis < 0 || axis > rank - own)
        sl_onnx_refuse(step, SL_INVALID_INPUT, "%d axes do not fit in %d from axis %" PRId64, own,
                       rank, axis);
    if (step->st.code != SL_OK || axis == rank - own) return;
    int64_t added[SL_MAX_RANK];
    int count = 0;
    for (int a = own; a < rank - axis; a++) added[count++] = a;
    sl_value *axes = sl_onnx_integers(step, added, count);
    sl_value *wider = sl_onnx_emit(step, "axes", &sl_op_unsqueeze, SL_OF(step->in[1], axes), NULL);
    if (wider) step->in[1] = wider;
}

/* A list of slopes has one for each channel. */
static bool has_channel_slopes(const sl_onnx_step *step) {
    const sl_value *x = sl_onnx_operand(step, 0), *slope = sl_onnx_operand(step, 1);
    return strcmp(step->type, "PRelu") == 0 && x && slope && slope->tensor.rank == 1 &&
           (x->tensor.rank > 2 || x->tensor.rank == SL_UNKNOWN_RANK);
}

void sl_onnx_modernise(sl_onnx_step *step) {
    sl_onnx_take(step, "consumed_inputs"); /* a hint about memory */
    if (!sl_onnx_take_integer(step, "is_test", 1))
        sl_onnx_refuse(step, SL_UNSUPPORTED, "is_test is 0, but training is not supported");
    if (sl_onnx_take(step, "broadcast")) {
        const int64_t axis = sl_onnx_take_integer(step, "axis", INT64_MIN);
        if (axis != INT64_MIN) line_up(step, axis);
    }
    if (has_channel_slopes(step)) line_up(step, 1);
}
