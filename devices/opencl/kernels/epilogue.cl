/* y = activation(alpha * scale * y + bias) + residual, after a product. */
KERNEL epilogue(const sl_cl_epilogue args, global float *y, global const float *bias,
                global const float *residual, global const float *scale) {
    if (get_global_id(0) >= args.count) return;
    const uint at = get_global_id(0), column = at % (uint)args.columns;
    float value = y[at] * args.alpha;
    if (args.has_scale) value *= scale[column];
    if (args.has_bias) value += bias[column];
    if (args.function >= 0) value = unary(args.function, value);
    y[at] = args.has_residual ? value + residual[at] : value;
}
