/* Normalises rows of x, or of x + residual. y may be x. */

#define VALUE(at) (load_float(type, x, at) + (args.has_residual ? residual[at] : -0.0f))

KERNEL layer_norm(const sl_cl_layer_norm args, global void *y, global const void *x,
                  global const float *residual, global const float *gain,
                  global const float *bias) {
    local float2 room[GROUP];
    const share own = share_of(&args.lines);
    const int type = args.lines.type, lanes = args.lines.lanes;
    const float width = args.lines.length;
    float2 sums = 0;
    for (int t = own.lane; t < own.length; t += lanes) sums.x += VALUE(own.first + t);
    FOLD_TEAM(float2, sums, room, lanes, one + other);
    /* The deviations' own mean mends the first, so a mean far above the spread costs nothing. */
    const float rough = sums.x / width;
    sums = 0;
    for (int t = own.lane; t < own.length; t += lanes) {
        const float deviation = VALUE(own.first + t) - rough;
        sums += (float2)(deviation, deviation * deviation);
    }
    FOLD_TEAM(float2, sums, room, lanes, one + other);
    const float rest = sums.x / width, variance = greater(sums.y / width - rest * rest, 0);
    const float factor = 1 / sqrt(variance + args.epsilon);
    for (int t = own.lane; t < own.length; t += lanes) {
        float value = (VALUE(own.first + t) - rough - rest) * factor;
        if (args.has_gain) value *= gain[t];
        store_float(type, y, own.first + t, args.has_bias ? value + bias[t] : value);
    }
}
