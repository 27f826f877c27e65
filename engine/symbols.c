#include "engine/symbols.h"

#include <string.h>

#include "engine/alloc.h"

enum { HEAVIEST = 200 };

sl_symbols *sl_symbols_create(void) { return sl_calloc(1, sizeof(sl_symbols)); }

void sl_symbols_destroy(sl_symbols *symbols) {
    if (!symbols) return;
    sl_free(symbols->exprs.items);
    sl_map_deinit(&symbols->by_form);
    sl_map_deinit(&symbols->by_name);
    sl_region_deinit(&symbols->region);
    sl_free(symbols);
}

bool sl_symbols_failed(const sl_symbols *symbols) { return symbols->failed; }

void sl_symbols_fail(sl_symbols *symbols) { symbols->failed = true; }

bool sl_dim_is_handle(const sl_symbols *symbols, sl_dim dim) {
    return symbols && (uint64_t)dim - (uint64_t)SL_FIRST_HANDLE < symbols->exprs.count;
}

static bool index_expr(sl_symbols *symbols, sl_expr *expr) {
    if (expr->form.kind != SL_EXPR_SYMBOL)
        return sl_map_put(&symbols->by_form, &expr->form, sizeof expr->form, expr);
    expr->name = sl_region_format(&symbols->region, "%s", expr->name);
    if (!expr->name) return false;
    return !expr->named || sl_map_put(&symbols->by_name, expr->name, strlen(expr->name), expr);
}

static sl_dim add(sl_symbols *symbols, const sl_expr *expr) {
    sl_expr *kept = sl_region_copy(&symbols->region, expr, sizeof *expr);
    if (kept && sl_array_reserve(&symbols->exprs, symbols->exprs.count + 1) &&
        index_expr(symbols, kept)) {
        kept->handle = SL_FIRST_HANDLE + (int64_t)symbols->exprs.count;
        symbols->exprs.items[symbols->exprs.count++] = kept;
        return kept->handle;
    }
    symbols->failed = true;
    return 1;
}

sl_symbols *sl_symbols_clone(const sl_symbols *symbols) {
    sl_symbols *copy = sl_symbols_create();
    if (!copy) return NULL;
    SL_EACH (expr, symbols->exprs) add(copy, *expr);
    if (!copy->failed) return copy;
    sl_symbols_destroy(copy);
    return NULL;
}

/* Taking INT32_MAX as the largest size lets the "to the end" of a slice simplify away. */
static sl_dim add_symbol(sl_symbols *symbols, const char *name, bool named) {
    return add(symbols, &(sl_expr){.name = name, .named = named, .high = INT32_MAX, .weight = 1});
}

sl_dim sl_dim_named(sl_symbols *symbols, const char *name) {
    const sl_expr *found = sl_map_get(&symbols->by_name, name, strlen(name));
    return found ? found->handle : add_symbol(symbols, name, true);
}

sl_dim sl_dim_fresh(sl_symbols *symbols, const char *hint) {
    return add_symbol(symbols, hint, false);
}

sl_dim sl_symbols_opaque(sl_symbols *symbols) {
    return add(symbols, &(sl_expr){.name = "?", .low = INT64_MIN, .high = INT64_MAX, .weight = 1});
}

sl_dim sl_symbols_intern(sl_symbols *symbols, const sl_expr *expr) {
    if (expr->weight > HEAVIEST) return sl_symbols_opaque(symbols);
    const sl_expr *found = sl_map_get(&symbols->by_form, &expr->form, sizeof expr->form);
    return found ? found->handle : add(symbols, expr);
}
