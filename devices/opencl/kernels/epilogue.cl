/* y = activation(alpha * scale * y + bias) + residual, after a product. A work-item takes
 * SL_CL_EPILOGUE_COLUMNS neighbouring columns as one vector, or the last few one by one. */

DEFINE_ACTIVATE(activate8, float8)

#define FINISH(type, load, store, activation, at, column)                                          \
    do {                                                                                           \
        type value = load(y + (at)) * args.alpha;                                                  \
        if (args.has_scale) value *= load(scale + (column));                                       \
        if (args.has_bias) value += load(bias + (column));                                         \
        if (args.function >= 0) value = activation(args.function, value);                          \
        if (args.has_residual) value += load(residual + (at));                                     \
        store(value, y + (at));                                                                    \
    } while (0)

#define LOAD8(from) vload8(0, from)
#define STORE8(value, to) vstore8(value, 0, to)
#define LOAD1(from) *(from)
#define STORE1(value, to) *(to) = (value)

KERNEL epilogue(const sl_cl_epilogue args, global float *y, global const float *bias,
                global const float *residual, global const float *scale) {
    const uint across = tiles_over(args.columns, SL_CL_EPILOGUE_COLUMNS), item = get_global_id(0);
    if (get_global_id(0) >= args.rows * across) return;
    const int column = item % across * SL_CL_EPILOGUE_COLUMNS, start = item / across * args.columns;
    if (column + SL_CL_EPILOGUE_COLUMNS <= args.columns)
        FINISH(float8, LOAD8, STORE8, activate8, start + column, column);
    else
        for (int c = column; c < args.columns; c++)
            FINISH(float, LOAD1, STORE1, activate, start + c, c);
}
