/* Folds each line into one element. The CPU folds floats as doubles; here a total is a pair of
 * floats, which gives a sum that precision, and a product or a norm that range:
 *
 *     sum      x + y
 *     product  x * 2^y
 *     squares  x * x * y
 *
 * Totals of either kind travel as 64 bits. */

INLINE float2 add_sums(float2 a, float2 b) {
    const float sum = a.x + b.x, part = sum - a.x;
    const float lost = (a.x - (sum - part)) + (b.x - part);
    return (float2)(sum, isfinite(sum) ? a.y + b.y + lost : 0);
}

INLINE float2 split_power(float x) {
    int exponent = 0;
    const float fraction = isfinite(x) ? frexp(x, &exponent) : x;
    return (float2)(fraction, exponent);
}

INLINE float2 add_squares(float2 a, float2 b) {
    const float2 large = a.x > b.x ? a : b, small = a.x > b.x ? b : a;
    if (!isfinite(a.x) || !isfinite(b.x)) return (float2)(a.x + b.x, 1);
    const float ratio = large.x == 0 ? 0 : small.x / large.x;
    return (float2)(large.x, large.y + small.y * ratio * ratio);
}

INLINE float2 join_reals(int fold, float2 a, float2 b) {
    switch (fold) {
    case SL_FOLD_SUM: return add_sums(a, b);
    case SL_FOLD_PRODUCT: return split_power(a.x * b.x) + (float2)(-0.0f, a.y + b.y);
    case SL_FOLD_SQUARES: return add_squares(a, b);
    case SL_FOLD_MIN: return (float2)(lesser(a.x, b.x), 0);
    default: return (float2)(greater(a.x, b.x), 0);
    }
}

INLINE long join(const sl_cl_reduce *args, long a, long b) {
    if (is_real(args->lines.type))
        return as_long(join_reals(args->fold, as_float2(a), as_float2(b)));
    switch (args->fold) {
    case SL_FOLD_SUM: return (ulong)a + (ulong)b;
    case SL_FOLD_PRODUCT: return (ulong)a * (ulong)b;
    case SL_FOLD_MIN: return min(a, b);
    default: return max(a, b);
    }
}

INLINE long total_of(int fold, float x) {
    if (fold == SL_FOLD_PRODUCT) return as_long(split_power(x));
    return as_long(fold == SL_FOLD_SQUARES ? (float2)(fabs(x), 1) : (float2)(x, 0));
}

INLINE float real_start(int fold) {
    return fold == SL_FOLD_MIN ? INFINITY : fold == SL_FOLD_MAX ? -INFINITY : fold == SL_FOLD_PRODUCT;
}

INLINE float value_of(int fold, float2 total) {
    if (fold == SL_FOLD_PRODUCT) return ldexp(total.x, (int)clamp(total.y, -200.0f, 200.0f));
    if (fold == SL_FOLD_SQUARES) return total.x * sqrt(total.y);
    return fold == SL_FOLD_SUM ? total.x + total.y : total.x;
}

KERNEL reduce(const sl_cl_reduce args, global void *y, global const void *x) {
    local long room[GROUP];
    const share own = share_of(&args.lines);
    const int type = args.lines.type, divisor = args.mean ? max(args.lines.length, 1) : 1;
    long total = is_real(type) ? total_of(args.fold, real_start(args.fold)) : args.start;
    for (int t = own.lane; t < own.length; t += args.lines.lanes) {
        const int at = own.first + t * args.lines.inner;
        total = join(&args, total,
                     is_real(type) ? total_of(args.fold, load_float(type, x, at))
                                   : load_bits(type, x, at));
    }
    FOLD_TEAM(long, total, room, args.lines.lanes, join(&args, one, other));
    if (own.lane > 0 || own.line >= args.lines.count) return;
    if (is_real(type))
        store_float(type, y, own.line, value_of(args.fold, as_float2(total)) / divisor);
    else
        store_bits(type, y, own.line, total / divisor);
}
