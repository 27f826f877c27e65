#include <math.h>
#include <string.h>

#include "io/config/loader.h"

sl_dtype sl_literal_dtype(const sl_yaml *value) {
    if (value->kind == SL_YAML_SCALAR) return sl_spelt_dtype(value->text);
    sl_dtype widest = value->count > 0 ? SL_BOOL : SL_I64;
    SL_EACH_ITEM(item, value) {
        sl_dtype own = sl_literal_dtype(item);
        if (own == SL_STRING) return own;
        if (own == SL_F32 || widest == SL_BOOL) widest = own;
    }
    return widest;
}

static bool misfit(sl_loader *loader, const sl_yaml *value, sl_dtype dtype) {
    return sl_loader_fail(loader, value->place, "%s does not fit in %s", value->text,
                          sl_dtype_name(dtype));
}

static bool store(sl_loader *loader, const sl_yaml *value, const sl_tensor *to, int64_t index) {
    if (sl_dtype_in(to->dtype, SL_TEXTS)) {
        const char *text = sl_read_text(loader, value);
        if (text) ((sl_string *)to->data)[index] = (sl_string){text, strlen(text)};
        return text != NULL;
    }
    if (sl_dtype_in(to->dtype, SL_FLOATS)) {
        double real;
        if (!sl_read_real(loader, value, &real)) return false;
        sl_store_real(to->dtype, to->data, index, real);
        return !isfinite(real) || isfinite(sl_tensor_real(to, index)) ||
               misfit(loader, value, to->dtype);
    }
    int64_t integer = 0;
    if (to->dtype == SL_BOOL && sl_literal_dtype(value) != SL_I64) {
        bool flag;
        if (!sl_read_bool(loader, value, &flag)) return false;
        integer = flag;
    } else if (!sl_read_integer(loader, value, INT64_MIN, INT64_MAX, &integer)) {
        return false;
    }
    sl_store_integer(to->dtype, to->data, index, integer);
    return sl_tensor_integer(to, index) == integer || misfit(loader, value, to->dtype);
}

/* Runs before anything is allocated: first items alone could claim any size. */
static bool check_lengths(sl_loader *loader, const sl_yaml *value, const sl_tensor *type,
                          int axis) {
    if (axis == type->rank) return true;
    if (value->kind != SL_YAML_LIST) return sl_loader_expected(loader, value, "a list");
    if ((sl_dim)value->count != type->shape[axis])
        return sl_loader_fail(loader, value->place,
                              "this list has length %zu, but the first at its depth has length %zu",
                              value->count, (size_t)type->shape[axis]);
    SL_EACH_ITEM(item, value) {
        if (!check_lengths(loader, item, type, axis + 1)) return false;
    }
    return true;
}

static bool fill(sl_loader *loader, const sl_yaml *value, const sl_tensor *to, int axis,
                 int64_t *next) {
    if (axis == to->rank) return store(loader, value, to, (*next)++);
    SL_EACH_ITEM(item, value) {
        if (!fill(loader, item, to, axis + 1, next)) return false;
    }
    return true;
}

sl_value *sl_read_literal(sl_loader *loader, const char *name, const sl_yaml *value,
                          sl_dtype dtype) {
    sl_tensor draft = {.dtype = dtype}, owned;
    for (const sl_yaml *first = value; first->kind == SL_YAML_LIST; first = first->items) {
        if (draft.rank == SL_MAX_RANK) {
            sl_loader_report(loader, first->place, "a tensor may have %d axes", SL_MAX_RANK);
            return NULL;
        }
        draft.shape[draft.rank++] = (sl_dim)first->count;
        if (first->count == 0) break;
    }
    if (!check_lengths(loader, value, &draft, 0)) return NULL;
    void *data = sl_loader_alloc(loader, (size_t)sl_tensor_count(&draft), sl_dtype_size(dtype));
    if (!data) return NULL;
    sl_tensor_attach(&draft, data);
    if (!fill(loader, value, &draft, 0, &(int64_t){0})) return NULL;

    sl_status st;
    sl_value *constant = NULL;
    if (sl_tensor_clone(&draft, &owned, &st) == SL_OK) {
        constant = sl_graph_constant(loader->graph, name, &owned);
        sl_tensor_release(&owned);
    }
    if (!constant) sl_loader_no_memory(loader);
    return constant;
}
