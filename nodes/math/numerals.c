/* Casts between numbers and strings. */
#include "nodes/math/numerals.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "formats/data/number.h"
#include "nodes/math/ops.h"

enum { LONGEST_NUMERAL = 400 }; /* the largest float64 has 309 digits */

static bool read_numeral(const sl_tensor *y, int64_t index, sl_string numeral) {
    while (numeral.size && isspace((unsigned char)numeral.data[numeral.size - 1])) numeral.size--;
    if (numeral.size == 0 || numeral.size > LONGEST_NUMERAL) return false;
    char text[LONGEST_NUMERAL + 1], *end;
    *(char *)mempcpy(text, numeral.data, numeral.size) = 0;
    if (sl_string_is(numeral, "true") || sl_string_is(numeral, "false")) {
        sl_store_integer(y->dtype, y->data, index, text[0] == 't');
        return true;
    }
    errno = 0;
    const int64_t whole = strtoll(text, &end, 10);
    if (errno == 0 && end == text + numeral.size && !sl_dtype_in(y->dtype, SL_FLOATS))
        sl_store_integer(y->dtype, y->data, index, whole);
    else
        sl_store_real(y->dtype, y->data, index, strtod(text, &end));
    return end == text + numeral.size;
}

sl_code sl_read_numerals(const sl_tensor *y, const sl_tensor *x, sl_status *st) {
    const sl_string *numerals = x->data;
    for (int64_t i = 0, count = sl_tensor_count(x); i < count; i++)
        if (!read_numeral(y, i, numerals[i]))
            return sl_fail(st, SL_INVALID_INPUT, "string %" PRId64 " is not a number", i);
    return SL_OK;
}

/* The first pass only measures. */
static sl_code to_string_run(sl_call *call) {
    const sl_tensor *x = call->in[0];
    const int64_t count = sl_tensor_count(x);
    char numeral[SL_NUMBER_TEXT_BYTES], *room;
    size_t bytes = 0;
    for (int64_t i = 0; i < count; i++) bytes += sl_number_text(x->dtype, x->data, i, numeral);
    SL_TRY(sl_same_shape(call));
    SL_TRY(sl_tensor_allocate_texts(call->out[0], bytes, &room, call->st));
    sl_string *y = call->out[0]->data;
    for (int64_t i = 0; i < count; i++) {
        y[i] = (sl_string){room, sl_number_text(x->dtype, x->data, i, numeral)};
        room = mempcpy(room, numeral, y[i].size);
    }
    return SL_OK;
}

const sl_op sl_op_to_string = {
    .name = "to_string",
    .summary = "Writes each number with the fewest digits that read back as the same value.",
    .inputs = (const sl_port[]){{"x", SL_NUMBERS | SL_TYPE(SL_BOOL)}, {0}},
    .outputs = (const sl_port[]){{"y", SL_TYPE(SL_STRING)}, {0}},
    .flags = SL_OP_ALLOCATES,
    .reshape = sl_same_shape,
    .map_axis = sl_broadcast_axis,
    .run = to_string_run,
};
