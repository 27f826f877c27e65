/* Dimensions as people read them. */
#include <inttypes.h>

#include "engine/symbols.h"

static void write_dim(sl_text *out, const sl_symbols *symbols, sl_dim dim);

static void write_term(sl_text *out, const sl_symbols *symbols, const sl_term *term, bool first) {
    bool negative = term->coefficient < 0;
    uint64_t size = negative ? -(uint64_t)term->coefficient : (uint64_t)term->coefficient;
    sl_text_append(out, "%s", negative ? "-" : first ? "" : "+");
    const char *separator = "";
    for (int i = SL_MAX_FACTORS - 1; i >= 0; i--) {
        if (!term->factors[i]) continue;
        sl_text_append(out, "%s", separator);
        write_dim(out, symbols, sl_factor_dim(term->factors[i]));
        separator = "*";
    }
    if (size != 1 || !term->factors[0]) sl_text_append(out, "%s%" PRIu64, separator, size);
}

static void write_dim(sl_text *out, const sl_symbols *symbols, sl_dim dim) {
    static const char *const functions[] = {[SL_EXPR_QUOTIENT] = "div",
                                            [SL_EXPR_MIN] = "min",
                                            [SL_EXPR_MAX] = "max",
                                            [SL_EXPR_BROADCAST] = "broadcast"};
    const sl_expr *expr = sl_expr_of(symbols, dim);
    if (!expr) {
        sl_text_append(out, "%" PRId64, dim);
    } else if (expr->form.kind == SL_EXPR_SYMBOL) {
        sl_text_append(out, "%s", expr->name);
    } else if (expr->form.kind == SL_EXPR_SUM) {
        for (int i = 0; i < expr->form.count; i++)
            write_term(out, symbols, &expr->form.terms[i], i == 0);
    } else {
        sl_text_append(out, "%s(", functions[expr->form.kind]);
        write_dim(out, symbols, expr->form.a);
        sl_text_append(out, ", ");
        write_dim(out, symbols, expr->form.b);
        sl_text_append(out, ")");
    }
}

sl_text sl_dim_text(const sl_symbols *symbols, sl_dim dim) {
    sl_text out = {""};
    write_dim(&out, symbols, dim);
    return out;
}

sl_text sl_dims_text(const sl_symbols *symbols, const sl_dim dims[], int count) {
    sl_text out = {"["};
    for (int i = 0; i < count && i < (int)sizeof out.text; i++) {
        if (i > 0) sl_text_append(&out, ", ");
        write_dim(&out, symbols, dims[i]);
    }
    sl_text_append(&out, "]");
    return out;
}
