/* Runs a program of float32 element-wise steps on each element, so that no value in between is
 * written to the device's memory. */

INLINE float apply(constant sl_cl_instruction *now, float a, float b) {
    const float first = now->numbers[0], second = now->numbers[1];
    switch (now->kind) {
    case SL_STEP_UNARY: return unary(now->function, a);
    case SL_STEP_BINARY:
        return binary(now->function, now->scalar == SL_SCALAR_A ? first : a,
                      now->scalar == SL_SCALAR_A   ? a
                      : now->scalar == SL_SCALAR_B ? first
                                                   : b);
    case SL_STEP_AFFINE: return (a + first) * second + now->numbers[2];
    case SL_STEP_CLIP: return lesser(greater(a, first), second);
    default: return a;
    }
}

#define EACH_OPERAND(X) X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11)
#define PARAMETER(k) , global const float *x##k
#define LOAD(k)                                                                                    \
    if (k < args.operands) values[k] = x##k[place(&args.x[k], point)];

KERNEL chain(const sl_cl_chain args, global float *y,
             constant sl_cl_instruction *program EACH_OPERAND(PARAMETER)) {
    if (get_global_id(0) >= args.grid.count) return;
    int point[SL_CL_AXES];
    locate(&args.grid, get_global_id(0), point);
    float values[SL_CL_CHAIN_OPERANDS + SL_CL_CHAIN_LENGTH], result = 0;
    EACH_OPERAND(LOAD)
    for (int i = 0; i < args.length; i++) {
        constant sl_cl_instruction *now = program + i;
        result = apply(now, values[now->a], now->b < 0 ? 0 : values[now->b]);
        values[SL_CL_CHAIN_OPERANDS + i] = result;
    }
    y[get_global_id(0)] = result;
}
