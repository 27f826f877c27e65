#include "io/files/convert.h"

#include <math.h>

#include "engine/utf8.h"
#include "formats/data/number.h"

static sl_code convert_texts(sl_tensor *tensor, sl_dtype to, sl_misfit_handler *on_misfit,
                             void *context, sl_status *st) {
    const sl_string *texts = tensor->data;
    for (int64_t i = 0, count = to == SL_STRING ? sl_tensor_count(tensor) : 0; i < count; i++) {
        if (sl_utf8_valid(texts[i].data, texts[i].size)) continue;
        sl_status_set(st, SL_INVALID_INPUT, "the bytes are not valid UTF-8");
        SL_TRY(on_misfit(context, i, st));
    }
    tensor->dtype = to;
    return SL_OK;
}

static bool same_number(double real, int64_t integer) {
    return real == (double)integer && real < 0x1p63 && (int64_t)real == integer;
}

/* Converts one element and reads it back; false if it means something else now. */
static bool convert_number(const sl_tensor *to, const sl_tensor *from, int64_t i) {
    bool to_float = sl_dtype_in(to->dtype, SL_FLOATS);
    if (sl_dtype_in(from->dtype, SL_FLOATS)) {
        double value = sl_tensor_real(from, i);
        sl_store_real(to->dtype, to->data, i, value);
        return to_float ? !isfinite(value) || isfinite(sl_tensor_real(to, i))
                        : same_number(value, sl_tensor_integer(to, i));
    }
    int64_t value = sl_tensor_integer(from, i);
    sl_store_integer(to->dtype, to->data, i, value);
    return to_float ? same_number(sl_tensor_real(to, i), value) : sl_tensor_integer(to, i) == value;
}

sl_code sl_convert_exactly(sl_tensor *tensor, sl_dtype to, sl_misfit_handler *on_misfit,
                           void *context, sl_status *st) {
    if (tensor->dtype == to) return SL_OK;
    if (sl_dtype_in(to, SL_TEXTS)) return convert_texts(tensor, to, on_misfit, context, st);

    sl_tensor converted = sl_tensor_shaped(to, tensor->rank, tensor->shape);
    sl_code code = sl_tensor_allocate(&converted, st);
    for (int64_t i = 0, count = sl_tensor_count(tensor); i < count && code == SL_OK; i++) {
        if (convert_number(&converted, tensor, i)) continue;
        char text[SL_NUMBER_TEXT_BYTES];
        int size = (int)sl_number_text(tensor->dtype, tensor->data, i, text);
        sl_status_set(st, SL_INVALID_INPUT, "the %s value %.*s does not fit in %s",
                      sl_dtype_name(tensor->dtype), size, text, sl_dtype_name(to));
        code = on_misfit(context, i, st);
    }
    sl_tensor_release(code == SL_OK ? tensor : &converted);
    if (code == SL_OK) *tensor = converted;
    return code;
}
