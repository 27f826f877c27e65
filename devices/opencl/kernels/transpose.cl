/* A copy whose source runs along rows and whose target along columns. A group turns one tile in
 * local memory, so that both its reads and its writes are coalesced. */
KERNEL transpose(const sl_cl_transpose args, global void *to, global const void *from) {
    local long tile[SIDE][SIDE + 1]; /* the gap spreads a column over the banks */
    const int type = args.outer.to.type, slow = get_local_id(0) / SIDE;
    const int fast = get_local_id(0) % SIDE, group = get_group_id(0);
    const int across = tiles_over(args.columns, SIDE), down = tiles_over(args.rows, SIDE);
    const int column = group % across * SIDE, row = group / across % down * SIDE;
    int point[SL_CL_AXES];
    locate(&args.outer.grid, group / across / down, point);
    const int source = place(&args.outer.from, point), target = place(&args.outer.to, point);

    if (row + fast < args.rows && column + slow < args.columns)
        tile[slow][fast] =
            load_bits(type, from, source + (column + slow) * args.from_stride + row + fast);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (row + slow < args.rows && column + fast < args.columns)
        store_bits(type, to, target + (row + slow) * args.to_stride + column + fast,
                   tile[fast][slow]);
}
