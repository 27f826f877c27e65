/* top_k of short lines: each element counts those that rank before it. */
KERNEL top_k_short(const sl_cl_top_k args, global void *values, global long *indices,
                   global const void *x) {
    const int length = args.lines.length, inner = args.lines.inner, type = args.lines.type;
    if (get_global_id(0) >= args.lines.count * length) return;
    const int at = get_global_id(0), index = at / inner % length, first = at - index * inner;
    const ulong key = key_of(&args, x, at);
    int rank = 0;
    for (int t = 0; t < length && rank < args.k; t++) {
        const ulong other = key_of(&args, x, first + t * inner);
        rank += other > key || (other == key && t < index);
    }
    if (rank >= args.k) return;
    const int to = (at / inner / length * args.k + rank) * inner + at % inner;
    indices[to] = index;
    store_bits(type, values, to, load_bits(type, x, at));
}
