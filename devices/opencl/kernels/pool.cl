/* One vector from each row's tokens, a group for each row. Masked tokens are never read. */

INLINE float pooled(const sl_cl_pooling *args, global const void *hidden, global const void *mask,
                    int first, int end, int column) {
    float sum = 0, total = 0;
    for (int token = first; token < end; token++) {
        const float weight = load_real(args->mask_type, mask, token);
        if (weight == 0) continue;
        const float value = load_float(args->type, hidden, token * args->width + column);
        if (args->first_only) return value;
        sum += weight * value;
        total += weight;
    }
    return sum / fmax(total, 1e-9f);
}

KERNEL pool(const sl_cl_pooling args, global void *y, global void *raw, global float *means,
            global const void *hidden, global const void *mask, global const long *offsets) {
    local float room[GROUP];
    const int row = get_group_id(0), start = row * args.width;
    const int first = args.packed ? offsets[row] : row * args.tokens;
    const int end = args.packed ? offsets[row + 1] : first + args.tokens;
    /* Squares are taken relative to the largest, where they cannot overflow. */
    float largest = FLT_MIN, squares = 0;
    for (int column = get_local_id(0); column < args.width; column += GROUP) {
        const float mean = means[start + column] = pooled(&args, hidden, mask, first, end, column);
        store_float(args.type, raw, start + column, mean);
        if (isfinite(mean)) largest = fmax(largest, fabs(mean));
    }
    FOLD_TEAM(float, largest, room, GROUP, fmax(one, other));
    for (int column = get_local_id(0); column < args.width; column += GROUP) {
        const float part = means[start + column] / largest;
        squares += part * part;
    }
    FOLD_TEAM(float, squares, room, GROUP, one + other);
    const float norm = args.normalize ? greater(largest * sqrt(squares), 1e-12f) : 1;
    for (int column = get_local_id(0); column < args.width; column += GROUP)
        store_float(args.type, y, start + column, means[start + column] / norm);
}
