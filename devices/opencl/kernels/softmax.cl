/* A line that holds NaN or +inf, or nothing but -inf, becomes all NaN. */
KERNEL softmax(const sl_cl_softmax args, global void *y, global const void *x) {
    local float room[GROUP];
    const share own = share_of(&args.lines);
    const int type = args.lines.type, lanes = args.lines.lanes, inner = args.lines.inner;
    float largest = -FLT_MAX, sum = 0, lost = 0;
    for (int t = own.lane; t < own.length; t += lanes)
        largest = fmax(largest, load_float(type, x, own.first + t * inner));
    FOLD_TEAM(float, largest, room, lanes, fmax(one, other));
    /* Kahan's sum, since a long line's terms are small beside their total. */
    for (int t = own.lane; t < own.length; t += lanes) {
        const float term = exp(load_float(type, x, own.first + t * inner) - largest) - lost;
        const float next = sum + term;
        lost = next - sum - term;
        sum = next;
    }
    FOLD_TEAM(float, sum, room, lanes, one + other);
    const float log_sum = log(sum);
    for (int t = own.lane; t < own.length; t += lanes) {
        const int at = own.first + t * inner;
        const float shifted = load_float(type, x, at) - largest;
        store_float(type, y, at, args.log ? shifted - log_sum : exp(shifted) / sum);
    }
}
