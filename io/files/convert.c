#include "io/files/convert.h"

#include <math.h>
#include <utf8proc.h>

#include "formats/data/number.h"

static bool is_utf8(sl_string text) {
    return utf8proc_decompose((const utf8proc_uint8_t *)text.data, (utf8proc_ssize_t)text.size,
                              NULL, 0, 0) >= 0;
}

static sl_code convert_texts(sl_tensor *tensor, sl_dtype to, int64_t *out_index, sl_status *st) {
    int64_t count = to == SL_STRING ? sl_tensor_count(tensor) : 0;
    for (*out_index = 0; *out_index < count; ++*out_index)
        if (!is_utf8(((const sl_string *)tensor->data)[*out_index]))
            return sl_fail(st, SL_INVALID_INPUT, "the bytes are not valid UTF-8");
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

sl_code sl_convert_exactly(sl_tensor *tensor, sl_dtype to, int64_t *out_index, sl_status *st) {
    *out_index = 0;
    if (tensor->dtype == to) return SL_OK;
    if (sl_dtype_in(to, SL_TEXTS)) return convert_texts(tensor, to, out_index, st);

    sl_tensor converted = sl_tensor_shaped(to, tensor->rank, tensor->shape);
    SL_TRY(sl_tensor_allocate(&converted, st));
    for (int64_t i = 0, count = sl_tensor_count(tensor); i < count; i++) {
        if (convert_number(&converted, tensor, i)) continue;
        sl_tensor_release(&converted);
        char text[SL_NUMBER_TEXT_BYTES];
        int size = (int)sl_number_text(tensor->dtype, tensor->data, i, text);
        *out_index = i;
        return sl_fail(st, SL_INVALID_INPUT, "the %s value %.*s does not fit in %s",
                       sl_dtype_name(tensor->dtype), size, text, sl_dtype_name(to));
    }
    sl_tensor_release(tensor);
    *tensor = converted;
    return SL_OK;
}
