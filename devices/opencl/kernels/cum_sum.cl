/* Running sums. One work-item walks each line, so floats round in the CPU's order. */
KERNEL cum_sum(const sl_cl_cum_sum args, global void *y, global const void *x) {
    const share own = share_of(&args.lines);
    const int type = args.lines.type;
    float real = 0;
    ulong whole = 0;
    for (int t = 0; t < own.length; t++) {
        const int at = own.first + (args.reverse ? own.length - 1 - t : t) * args.lines.inner;
        if (is_real(type)) {
            const float next = real + load_float(type, x, at);
            store_float(type, y, at, args.exclusive ? real : next);
            real = next;
        } else {
            const ulong next = whole + load_bits(type, x, at);
            store_bits(type, y, at, args.exclusive ? whole : next);
            whole = next;
        }
    }
}
