/* One element-wise operator, with broadcasting. Floats compute as float32, and the other types as
 * 64-bit integers that wrap. y may be one of the operands. */

/* Towards zero and saturating, with NaN as 0. */
INLINE long saturated(int type, float x) {
    if (type == SL_BOOL) return x != 0;
    const long high = type == SL_I8    ? CHAR_MAX
                      : type == SL_U8  ? UCHAR_MAX
                      : type == SL_I16 ? SHRT_MAX
                      : type == SL_I32 ? INT_MAX
                                       : LONG_MAX;
    const long low = type == SL_U8 ? 0 : -high - 1;
    return isnan(x) ? 0 : x <= (float)low ? low : x >= (float)high ? high : (long)x;
}

#define ORDER(a, b) (a < b ? SL_CL_BELOW : a > b ? SL_CL_ABOVE : a == b ? SL_CL_SAME : SL_CL_UNORDERED)

INLINE float real_rest(bool sign_of_a, float a, float b) {
    const float rest = fmod(a, b);
    if (sign_of_a) return rest;
    if (rest == 0) return copysign(0.0f, b);
    return (rest < 0) != (b < 0) ? rest + b : rest;
}

INLINE float key_bias(int form, float mask, float fill) {
    if (form == SL_MASK_LINEAR) return (1 - mask) * fill;
    return (form == SL_MASK_ONLY_ONE ? mask == 1 : mask != 0) ? 0 : fill;
}

INLINE float map_reals(const sl_cl_map *args, float a, float b, float c) {
    switch (args->kind) {
    case SL_CL_MAP_UNARY: return unary(args->function, a);
    case SL_CL_MAP_BINARY: return binary(args->function, a, b);
    case SL_CL_MAP_MOD: return real_rest(args->function, a, b);
    case SL_CL_MAP_COMPARE: return (ORDER(a, b) & args->function) != 0;
    case SL_CL_MAP_EITHER: return a == b || a == c;
    case SL_CL_MAP_CLIP: return lesser(greater(a, b), c);
    case SL_CL_MAP_AFFINE: return (a + b) * c + args->reals[3];
    case SL_CL_MAP_KEY_BIAS: return key_bias(args->function, a, b);
    default: return a;
    }
}

/* A negative exponent gives 1 / base^-exponent, rounded towards zero. */
INLINE ulong power(long base, long exponent) {
    if (exponent < 0 && base != 1 && base != -1) return 0;
    ulong result = 1, square = base;
    for (ulong bits = exponent; bits; bits >>= 1, square *= square)
        if (bits & 1) result *= square;
    return result;
}

INLINE bool divides_by_zero(const sl_cl_map *args, long a, long b) {
    if (args->kind != SL_CL_MAP_BINARY) return args->kind == SL_CL_MAP_MOD && b == 0;
    if (args->function == SL_BINARY_POW) return a == 0 && b < 0;
    return args->function == SL_BINARY_DIV && b == 0;
}

INLINE ulong integer_binary(int function, long a, long b) {
    switch (function) {
    case SL_BINARY_ADD: return (ulong)a + (ulong)b;
    case SL_BINARY_SUB: return (ulong)a - (ulong)b;
    case SL_BINARY_MUL: return (ulong)a * (ulong)b;
    case SL_BINARY_DIV: return b == -1 ? -(ulong)a : (ulong)(a / b);
    case SL_BINARY_MIN: return min(a, b);
    case SL_BINARY_MAX: return max(a, b);
    default: return power(a, b);
    }
}

INLINE ulong integer_unary(int function, long a) {
    if (function == SL_UNARY_RELU) return max(a, 0L);
    return function == SL_UNARY_NEG || a < 0 ? -(ulong)a : (ulong)a;
}

INLINE long integer_rest(bool sign_of_a, long a, long b) {
    const long rest = b == -1 ? 0 : a % b;
    return !sign_of_a && rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

INLINE bool in_triangle(bool upper, long diagonal, int rows, int columns) {
    const int index = get_global_id(0), own = index % columns - index / columns % rows;
    return upper ? own >= diagonal : own <= diagonal;
}

INLINE ulong map_integers(const sl_cl_map *args, long a, long b, long c) {
    switch (args->kind) {
    case SL_CL_MAP_UNARY: return integer_unary(args->function, a);
    case SL_CL_MAP_BINARY: return integer_binary(args->function, a, b);
    case SL_CL_MAP_MOD: return integer_rest(args->function, a, b);
    case SL_CL_MAP_COMPARE: return (ORDER(a, b) & args->function) != 0;
    case SL_CL_MAP_CLIP: return min(max(a, b), c);
    case SL_CL_MAP_AFFINE: return ((ulong)a + (ulong)b) * (ulong)c + (ulong)args->integers[3];
    case SL_CL_MAP_WHERE: return a ? b : c;
    case SL_CL_MAP_RANGE: return (ulong)b + get_global_id(0) * (ulong)c;
    case SL_CL_MAP_TRIANGLE: return in_triangle(args->function, b, c, args->integers[3]) ? a : 0;
    default: return args->y.type == SL_BOOL ? a != 0 : a;
    }
}

#define OPERAND(load, numbers, k, data)                                                            \
    (args.x[k].type == SL_NONE ? args.numbers[k]                                                   \
                               : load(args.x[k].type, data, place(&args.x[k], point)))

KERNEL map(const sl_cl_map args, global void *y, global const void *x0, global const void *x1,
           global const void *x2, global sl_cl_report *report) {
    if (get_global_id(0) >= args.grid.count) return;
    int point[SL_CL_AXES];
    locate(&args.grid, get_global_id(0), point);
    const int type = args.y.type, at = place(&args.y, point);
    if (args.real) {
        const float result =
            map_reals(&args, OPERAND(load_real, reals, 0, x0), OPERAND(load_real, reals, 1, x1),
                      OPERAND(load_real, reals, 2, x2));
        if (is_real(type))
            store_float(type, y, at, result);
        else
            store_bits(type, y, at, saturated(type, result));
        return;
    }
    const long a = OPERAND(load_bits, integers, 0, x0), c = OPERAND(load_bits, integers, 2, x2);
    long b = OPERAND(load_bits, integers, 1, x1);
    if (divides_by_zero(&args, a, b)) {
        atomic_min(&report->check, args.check);
        b = 1;
    }
    store_bits(type, y, at, map_integers(&args, a, b, c));
}
