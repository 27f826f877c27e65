/* What every kernel may use. The host defines the engine's enumerators, and GROUP, the size of
 * every work-group, which is the square of SIDE, a power of two.
 *
 * Types are run-time arguments, so that one compiled kernel serves them all. All work-items take
 * the same branch, which costs little beside the access to memory. */

/* Each operation rounds, as on the CPU. */
#pragma OPENCL FP_CONTRACT OFF

#define KERNEL kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void
#define INLINE static inline __attribute__((always_inline))

INLINE bool is_real(int type) { return type == SL_F32 || type == SL_F16; }

/* Gives a float's bits. */
INLINE long load_bits(int type, global const void *x, int at) {
    switch (type) {
    case SL_F32:
    case SL_I32: return ((global const int *)x)[at];
    case SL_F16:
    case SL_I16: return ((global const short *)x)[at];
    case SL_I64: return ((global const long *)x)[at];
    case SL_I8: return ((global const char *)x)[at];
    default: return ((global const uchar *)x)[at];
    }
}

INLINE void store_bits(int type, global void *y, int at, long bits) {
    switch (type) {
    case SL_F32:
    case SL_I32: ((global uint *)y)[at] = (uint)bits; break;
    case SL_F16:
    case SL_I16: ((global ushort *)y)[at] = (ushort)bits; break;
    case SL_I64: ((global long *)y)[at] = bits; break;
    default: ((global uchar *)y)[at] = (uchar)bits;
    }
}

/* For float32 and float16. */
INLINE float load_float(int type, global const void *x, int at) {
    return type == SL_F32 ? ((global const float *)x)[at] : vload_half(at, (global const half *)x);
}

INLINE void store_float(int type, global void *y, int at, float value) {
    if (type == SL_F32)
        ((global float *)y)[at] = value;
    else
        vstore_half_rte(value, at, (global half *)y);
}

/* For any type. */
INLINE float load_real(int type, global const void *x, int at) {
    return is_real(type) ? load_float(type, x, at) : convert_float_rte(load_bits(type, x, at));
}

/* The point of the grid that has that number. */
INLINE void locate(const sl_cl_grid *grid, uint index, int point[SL_CL_AXES]) {
#pragma unroll
    for (int axis = SL_CL_AXES - 1; axis > 0; axis--) {
        point[axis] = 0;
        if (axis >= grid->rank) continue;
        point[axis] = index % (uint)grid->shape[axis];
        index /= (uint)grid->shape[axis];
    }
    point[0] = index;
}

INLINE int place(const sl_cl_walk *walk, const int point[SL_CL_AXES]) {
    int at = walk->offset;
#pragma unroll
    for (int axis = 0; axis < SL_CL_AXES; axis++) at += point[axis] * walk->strides[axis];
    return at;
}

INLINE bool is_padding(const sl_cl_range *range, long id) {
    return range->padded && id == range->padding;
}

INLINE bool is_wrong(const sl_cl_range *range, long id) {
    return (id < range->low || id >= range->size) && !is_padding(range, id);
}

/* The entry that an id chooses, or -1 for zeros. A wrong one is reported. */
INLINE int entry_of(const sl_cl_range *range, long id, global sl_cl_report *report) {
    if (is_padding(range, id)) return -1;
    if (!is_wrong(range, id)) return id < 0 ? id + range->size : id;
    atomic_min(&report->check, range->check);
    return -1;
}

INLINE int tiles_over(int count, int tile) { return (count + tile - 1) / tile; }

/* A work-item's share of a line: elements lane, lane + lanes and so on, below `length`. Teams past
 * the last line get none, but still come to every barrier. */
typedef struct {
    int line, lane, first, length;
} share;

INLINE int line_start(const sl_cl_lines *lines, int line) {
    return line / lines->inner * lines->length * lines->inner + line % lines->inner;
}

INLINE share share_of(const sl_cl_lines *lines) {
    const int item = get_local_id(0);
    const int line = get_group_id(0) * (GROUP / lines->lanes) + item / lines->lanes;
    const bool real = line < lines->count;
    const share own = {line, item % lines->lanes, real ? line_start(lines, line) : 0,
                       real ? lines->length : 0};
    return own;
}

/* Replaces `value`, in each of a team's work-items, by the fold of all theirs. `joined` is an
 * expression of `one` and `other`, and `room` has GROUP elements. */
#define FOLD_TEAM(type, value, room, lanes, joined)                                                \
    do {                                                                                           \
        const int item_ = get_local_id(0), lane_ = item_ & ((lanes)-1);                            \
        (room)[item_] = (value);                                                                   \
        barrier(CLK_LOCAL_MEM_FENCE);                                                              \
        for (int step_ = (lanes) / 2; step_ > 0; step_ /= 2) {                                     \
            if (lane_ < step_) {                                                                   \
                const type one = (room)[item_], other = (room)[item_ + step_];                     \
                (room)[item_] = (joined);                                                          \
            }                                                                                      \
            barrier(CLK_LOCAL_MEM_FENCE);                                                          \
        }                                                                                          \
        (value) = (room)[item_ - lane_];                                                           \
        barrier(CLK_LOCAL_MEM_FENCE);                                                              \
    } while (0)

/* The activations, for a float or a vector of them, without a branch. GELU is max(x, 0) less
 * |x| P(-|x|), whose logarithm is the polynomial of kernels/math/vector_math.h. From 16 on that
 * tail is 0, and inf * 0 would not be. */
#define DEFINE_ACTIVATE(name, type)                                                                \
    INLINE type name(int function, type x) {                                                       \
        const type positive = x < 0 ? 0 : x, a = fabs(x) < 16 ? fabs(x) : 16;                      \
        if (function == SL_UNARY_RELU) return positive;                                            \
        if (function == SL_UNARY_TANH) return tanh(x);                                             \
        if (function == SL_UNARY_SIGMOID) return 1 / (1 + exp(-x));                                \
        if (function == SL_UNARY_GELU_TANH)                                                        \
            return positive - a / (1 + exp(1.59576912f * (a + 0.044715f * a * a * a)));            \
        const type high = 0.00773027958f + a * (-0.000674893381f + 0.000024f * a);                 \
        const type middle = -0.459213734f + a * (-0.0528267659f + a * high);                       \
        return positive - a * exp2(-1 + a * (-1.15107322f + a * middle));                          \
    }

DEFINE_ACTIVATE(activate, float)

INLINE float unary(int function, float x) {
    switch (function) {
    case SL_UNARY_NEG: return -x;
    case SL_UNARY_ABS: return fabs(x);
    case SL_UNARY_SQRT: return sqrt(x);
    case SL_UNARY_RECIPROCAL: return 1 / x;
    case SL_UNARY_EXP: return exp(x);
    case SL_UNARY_LOG: return log(x);
    case SL_UNARY_ERF: return erf(x);
    case SL_UNARY_FLOOR: return floor(x);
    case SL_UNARY_CEIL: return ceil(x);
    default: return activate(function, x);
    }
}

/* These two keep NaN. */
INLINE float lesser(float a, float b) { return a < b || isnan(a) ? a : b; }
INLINE float greater(float a, float b) { return a > b || isnan(a) ? a : b; }

INLINE float binary(int function, float a, float b) {
    switch (function) {
    case SL_BINARY_ADD: return a + b;
    case SL_BINARY_SUB: return a - b;
    case SL_BINARY_MUL: return a * b;
    case SL_BINARY_DIV: return a / b;
    case SL_BINARY_MIN: return lesser(a, b);
    case SL_BINARY_MAX: return greater(a, b);
    default: return b == 2 ? a * a : pow(a, b);
    }
}

/* Greater for the element that top_k ranks first, and below 2^key_bits. All NaNs share the key of
 * the largest number, and both zeros share another. */
INLINE ulong key_of(const sl_cl_top_k *args, global const void *x, int at) {
    const int type = args->lines.type;
    const ulong sign = 1UL << (args->key_bits - 1), all = sign - 1 + sign;
    long key = load_bits(type, x, at);
    if (is_real(type)) {
        const long size = key & (sign - 1), infinity = type == SL_F32 ? 0x7f800000 : 0x7c00;
        key = size > infinity ? (long)(sign - 1) : key < 0 ? -size : size;
    }
    const ulong rising = type == SL_U8 ? (ulong)key : (ulong)key + sign;
    return args->largest ? rising : all - rising;
}
