/* Matrix products of the types that CLBlast lacks: float16, which adds up as float32, and integers,
 * which wrap. A group computes one tile of the result from tiles of a and b in local memory. */

/* A tile holds a float as its bits. Outside the matrix it holds zeros. */
INLINE long fetch(int type, global const void *x, const sl_cl_matrices *of, int batch, int row,
                  int column, bool inside) {
    if (!inside) return 0;
    const int at =
        of->offset + batch * of->batch_stride + row * of->row_stride + column * of->column_stride;
    return is_real(type) ? as_int(load_float(type, x, at)) : load_bits(type, x, at);
}

KERNEL multiply(const sl_cl_multiply args, global void *y, global const void *a,
                global const void *b) {
    local long left[SIDE][SIDE], right[SIDE][SIDE];
    const int slow = get_local_id(0) / SIDE, fast = get_local_id(0) % SIDE, group = get_group_id(0);
    const int across = tiles_over(args.n, SIDE), down = tiles_over(args.m, SIDE);
    const int column = group % across * SIDE + fast, row = group / across % down * SIDE + slow;
    const int batch = group / across / down;
    float real = 0;
    ulong whole = 0;
    for (int k = 0; k < args.k; k += SIDE) {
        left[slow][fast] =
            fetch(args.type, a, &args.a, batch, row, k + fast, row < args.m && k + fast < args.k);
        right[slow][fast] = fetch(args.type, b, &args.b, batch, k + slow, column,
                                  k + slow < args.k && column < args.n);
        barrier(CLK_LOCAL_MEM_FENCE);
        if (is_real(args.type))
            for (int i = 0; i < SIDE; i++)
                real += as_float((int)left[slow][i]) * as_float((int)right[i][fast]);
        else
            for (int i = 0; i < SIDE; i++) whole += (ulong)left[slow][i] * (ulong)right[i][fast];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (row >= args.m || column >= args.n) return;
    const int at = (batch * args.m + row) * args.n + column;
    if (is_real(args.type))
        store_float(args.type, y, at, real);
    else
        store_bits(args.type, y, at, whole);
}
