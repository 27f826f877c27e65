/* Arithmetic on dimensions. Sums of products are kept expanded and ordered, and every expression
 * carries bounds, which settle most minima and maxima. */
#include "engine/dim.h"

#include <string.h>

#include "engine/symbols.h"

static bool both_known(const sl_symbols *symbols, sl_dim a, sl_dim b) {
    return sl_dim_known(symbols, a) && sl_dim_known(symbols, b);
}

/* The bounds and weight of any dimension. */
static sl_expr measure(const sl_symbols *symbols, sl_dim dim) {
    const sl_expr *expr = sl_expr_of(symbols, dim);
    return expr ? *expr : (sl_expr){.form.kind = SL_EXPR_SUM, .low = dim, .high = dim};
}

static int degree(const sl_term *term) {
    int count = 0;
    while (count < SL_MAX_FACTORS && term->factors[count]) count++;
    return count;
}

/* By degree, then by factors: an order that multiplication keeps, as long division needs. */
static int compare_terms(const sl_term *a, const sl_term *b) {
    int order = degree(a) - degree(b);
    for (int i = 0; order == 0 && i < SL_MAX_FACTORS; i++) order = a->factors[i] - b->factors[i];
    return order;
}

static sl_form as_sum(const sl_symbols *symbols, sl_dim dim) {
    const sl_expr *expr = sl_expr_of(symbols, dim);
    if (expr && expr->form.kind == SL_EXPR_SUM) return expr->form;
    sl_form sum = {.kind = SL_EXPR_SUM, .count = dim != 0};
    sum.terms[0] =
        expr ? (sl_term){1, {(int32_t)(dim - SL_FIRST_HANDLE + 1)}} : (sl_term){dim, {0}};
    return sum;
}

/* These three return false where the result does not fit a form. */
static bool add_term(sl_form *sum, const sl_term *term) {
    int at = 0;
    while (at < sum->count && compare_terms(&sum->terms[at], term) > 0) at++;
    sl_term *place = &sum->terms[at];
    if (at < sum->count && compare_terms(place, term) == 0) {
        place->coefficient = sl_dim_add(NULL, place->coefficient, term->coefficient);
        if (place->coefficient != 0) return true;
        memmove(place, place + 1, (size_t)(--sum->count - at) * sizeof *place);
        sum->terms[sum->count] = (sl_term){0};
        return true;
    }
    if (sum->count == SL_MAX_TERMS) return false;
    memmove(place + 1, place, (size_t)(sum->count++ - at) * sizeof *place);
    *place = *term;
    return true;
}

static bool multiply_terms(const sl_term *a, const sl_term *b, sl_term *out) {
    int a_count = degree(a), b_count = degree(b);
    if (a_count + b_count > SL_MAX_FACTORS) return false;
    *out = (sl_term){.coefficient = sl_dim_mul(NULL, a->coefficient, b->coefficient)};
    for (int i = 0, j = 0; i + j < a_count + b_count;) {
        int32_t *next = &out->factors[i + j];
        bool from_a = j == b_count || (i < a_count && a->factors[i] >= b->factors[j]);
        *next = from_a ? a->factors[i++] : b->factors[j++];
    }
    return true;
}

static bool add_multiple(sl_form *sum, const sl_form *other, const sl_term *times) {
    for (int i = 0; i < other->count; i++) {
        sl_term product;
        if (!multiply_terms(&other->terms[i], times, &product) || !add_term(sum, &product))
            return false;
    }
    return true;
}

static void add_term_bounds(const sl_symbols *symbols, const sl_term *term, sl_expr *expr) {
    int64_t low = term->coefficient, high = low;
    for (int i = 0; i < degree(term); i++) {
        const sl_expr *atom = symbols->exprs.items[term->factors[i] - 1];
        int64_t ends[] = {sl_dim_mul(NULL, low, atom->low), sl_dim_mul(NULL, low, atom->high),
                          sl_dim_mul(NULL, high, atom->low), sl_dim_mul(NULL, high, atom->high)};
        low = SL_MIN(SL_MIN(ends[0], ends[1]), SL_MIN(ends[2], ends[3]));
        high = SL_MAX(SL_MAX(ends[0], ends[1]), SL_MAX(ends[2], ends[3]));
        expr->weight += atom->weight;
    }
    /* A bound that saturated means "none", and no further term brings it back. */
    bool no_low = (low == INT64_MIN && degree(term) > 0) || expr->low == INT64_MIN;
    bool no_high = (high == INT64_MAX && degree(term) > 0) || expr->high == INT64_MAX;
    expr->low = no_low ? INT64_MIN : sl_dim_add(NULL, expr->low, low);
    expr->high = no_high ? INT64_MAX : sl_dim_add(NULL, expr->high, high);
}

static sl_dim from_sum(sl_symbols *symbols, const sl_form *sum) {
    const sl_term *first = &sum->terms[0];
    if (degree(first) == 0) return first->coefficient;
    if (sum->count == 1 && degree(first) == 1 && first->coefficient == 1)
        return sl_factor_dim(first->factors[0]);
    sl_expr expr = {.form = *sum, .weight = 1};
    for (int i = 0; i < sum->count; i++) add_term_bounds(symbols, &sum->terms[i], &expr);
    return sl_symbols_intern(symbols, &expr);
}

static sl_dim add_scaled(sl_symbols *symbols, sl_dim a, sl_dim b, int64_t sign) {
    if (both_known(symbols, a, b)) return sl_dim_add(NULL, a, sl_dim_mul(NULL, b, sign));
    sl_form sum = as_sum(symbols, a), other = as_sum(symbols, b);
    bool fits = add_multiple(&sum, &other, &(sl_term){.coefficient = sign});
    return fits ? from_sum(symbols, &sum) : sl_symbols_opaque(symbols);
}

sl_dim sl_symbols_add(sl_symbols *symbols, sl_dim a, sl_dim b) {
    return add_scaled(symbols, a, b, 1);
}
sl_dim sl_dim_sub(sl_symbols *symbols, sl_dim a, sl_dim b) { return add_scaled(symbols, a, b, -1); }

sl_dim sl_symbols_mul(sl_symbols *symbols, sl_dim a, sl_dim b) {
    if (both_known(symbols, a, b)) return sl_dim_mul(NULL, a, b);
    sl_form product = as_sum(symbols, 0), left = as_sum(symbols, a), right = as_sum(symbols, b);
    for (int i = 0; i < right.count; i++)
        if (!add_multiple(&product, &left, &right.terms[i])) return sl_symbols_opaque(symbols);
    return from_sum(symbols, &product);
}

static bool divide_terms(const sl_term *a, const sl_term *b, sl_term *out) {
    if (a->coefficient == INT64_MIN || a->coefficient % b->coefficient != 0) return false;
    *out = (sl_term){.coefficient = a->coefficient / b->coefficient};
    int matched = 0, kept = 0;
    for (int i = 0; i < degree(a); i++) {
        if (a->factors[i] == b->factors[matched])
            matched++;
        else
            out->factors[kept++] = a->factors[i];
    }
    return matched == degree(b);
}

/* Long division; false if it leaves a rest. */
static bool divide_exactly(const sl_symbols *symbols, sl_dim a, sl_dim b, sl_form *quotient) {
    sl_form rest = as_sum(symbols, a), divisor = as_sum(symbols, b);
    *quotient = as_sum(symbols, 0);
    for (int steps = 0; b != 0 && rest.count > 0 && steps < SL_MAX_TERMS; steps++) {
        sl_term next;
        if (!divide_terms(&rest.terms[0], &divisor.terms[0], &next) || !add_term(quotient, &next))
            return false;
        next.coefficient = -next.coefficient;
        if (!add_multiple(&rest, &divisor, &next)) return false;
    }
    return rest.count == 0;
}

bool sl_dim_divides(sl_symbols *symbols, sl_dim divisor, sl_dim dim) {
    sl_form quotient;
    if (both_known(symbols, divisor, dim))
        return divisor == -1 || (divisor != 0 && dim % divisor == 0);
    return divisor != 0 && divide_exactly(symbols, dim, divisor, &quotient);
}

static sl_dim pair(sl_symbols *symbols, sl_expr_kind kind, sl_dim a, sl_dim b) {
    bool swap = kind != SL_EXPR_QUOTIENT && a > b;
    sl_expr x = measure(symbols, a), y = measure(symbols, b);
    sl_expr expr = {.form = {.kind = kind, .a = swap ? b : a, .b = swap ? a : b},
                    .low = kind == SL_EXPR_MAX ? SL_MAX(x.low, y.low) : SL_MIN(x.low, y.low),
                    .high = kind == SL_EXPR_MIN ? SL_MIN(x.high, y.high) : SL_MAX(x.high, y.high),
                    .weight = x.weight + y.weight + 1};
    if (kind == SL_EXPR_QUOTIENT) {
        expr.high = expr.low >= 0 ? x.high : INT64_MAX;
        expr.low = expr.low >= 0 ? 0 : INT64_MIN;
    }
    return sl_symbols_intern(symbols, &expr);
}

sl_dim sl_dim_div(sl_symbols *symbols, sl_dim a, sl_dim b) {
    sl_form quotient;
    if (b == 0) return 0;
    if (both_known(symbols, a, b)) return b == -1 ? sl_dim_mul(NULL, a, -1) : a / b;
    if (divide_exactly(symbols, a, b, &quotient)) return from_sum(symbols, &quotient);
    return pair(symbols, SL_EXPR_QUOTIENT, a, b);
}

static bool is_pair_with(const sl_symbols *symbols, sl_dim dim, sl_expr_kind kind, sl_dim operand) {
    const sl_expr *expr = sl_expr_of(symbols, dim);
    return expr && expr->form.kind == (int32_t)kind &&
           (expr->form.a == operand || expr->form.b == operand);
}

static bool never_above(sl_symbols *symbols, sl_dim a, sl_dim b) {
    return measure(symbols, a).high <= measure(symbols, b).low ||
           is_pair_with(symbols, a, SL_EXPR_MIN, b) || is_pair_with(symbols, b, SL_EXPR_MAX, a) ||
           sl_dim_never_negative(symbols, sl_dim_sub(symbols, b, a));
}

sl_dim sl_dim_min(sl_symbols *symbols, sl_dim a, sl_dim b) {
    if (both_known(symbols, a, b)) return SL_MIN(a, b);
    if (never_above(symbols, a, b)) return a;
    return never_above(symbols, b, a) ? b : pair(symbols, SL_EXPR_MIN, a, b);
}

sl_dim sl_dim_max(sl_symbols *symbols, sl_dim a, sl_dim b) {
    if (both_known(symbols, a, b)) return SL_MAX(a, b);
    if (never_above(symbols, a, b)) return b;
    return never_above(symbols, b, a) ? a : pair(symbols, SL_EXPR_MAX, a, b);
}

/* Whether a and b, if they broadcast at all, give a. */
static bool prevails(const sl_symbols *symbols, sl_dim a, sl_dim b) {
    if (a == b || b == 1) return true;
    if (sl_dim_known(symbols, a)) return a != 1 && !sl_dim_known(symbols, b);
    if (is_pair_with(symbols, a, SL_EXPR_BROADCAST, b)) return true;
    if (!is_pair_with(symbols, b, SL_EXPR_MIN, a)) return false;
    /* A table of positions sliced to a's length: where a is 1, so is min(a, table). */
    const sl_form *least = &sl_expr_of(symbols, b)->form;
    return measure(symbols, least->a == a ? least->b : least->a).low >= 1;
}

bool sl_dim_broadcast(sl_symbols *symbols, sl_dim a, sl_dim b, sl_dim *out_dim) {
    if (prevails(symbols, a, b))
        *out_dim = a;
    else if (prevails(symbols, b, a))
        *out_dim = b;
    else if (both_known(symbols, a, b))
        return false;
    else
        *out_dim = pair(symbols, SL_EXPR_BROADCAST, a, b);
    return true;
}

bool sl_dim_is_symbol(const sl_symbols *symbols, sl_dim dim) {
    const sl_expr *expr = sl_expr_of(symbols, dim);
    return expr && expr->form.kind == SL_EXPR_SYMBOL;
}

bool sl_dim_never_negative(const sl_symbols *symbols, sl_dim dim) {
    const sl_expr *expr = sl_expr_of(symbols, dim);
    return (expr ? expr->low : dim) >= 0;
}

static int64_t apply_pair(int32_t kind, int64_t a, int64_t b) {
    if (kind == SL_EXPR_QUOTIENT) return sl_dim_div(NULL, a, b);
    if (kind == SL_EXPR_BROADCAST) return a == 1 ? b : a;
    return kind == SL_EXPR_MIN ? SL_MIN(a, b) : SL_MAX(a, b);
}

bool sl_dim_evaluate(const sl_symbols *symbols, sl_dim dim, sl_symbol_lookup *lookup, void *context,
                     int64_t *out_value) {
    const sl_expr *expr = sl_expr_of(symbols, dim);
    *out_value = expr ? 0 : dim;
    if (!expr) return true;
    const sl_form *form = &expr->form;
    if (form->kind == SL_EXPR_SYMBOL) {
        *out_value = lookup(context, dim);
        return *out_value >= 0;
    }
    int64_t a, b;
    if (form->kind != SL_EXPR_SUM) {
        if (!sl_dim_evaluate(symbols, form->a, lookup, context, &a)) return false;
        if (!sl_dim_evaluate(symbols, form->b, lookup, context, &b)) return false;
        *out_value = apply_pair(form->kind, a, b);
    }
    for (const sl_term *term = form->terms; term < form->terms + form->count; term++) {
        a = term->coefficient;
        for (int i = 0; i < degree(term); i++) {
            if (!sl_dim_evaluate(symbols, sl_factor_dim(term->factors[i]), lookup, context, &b))
                return false;
            a = sl_dim_mul(NULL, a, b);
        }
        *out_value = sl_dim_add(NULL, *out_value, a);
    }
    return true;
}

static int64_t all_but(void *context, sl_dim symbol) {
    return symbol == *(const sl_dim *)context ? -1 : 1;
}

bool sl_dim_mentions(const sl_symbols *symbols, sl_dim dim, sl_dim symbol) {
    int64_t value;
    return !sl_dim_evaluate(symbols, dim, all_but, &symbol, &value);
}
