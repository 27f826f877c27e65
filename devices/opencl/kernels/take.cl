/* Every kind of gather. */
KERNEL take(const sl_cl_take args, global void *y, global const void *x, global const void *ids,
            global sl_cl_report *report) {
    if (get_global_id(0) >= args.grid.count) return;
    int point[SL_CL_AXES];
    locate(&args.grid, get_global_id(0), point);
    const int first = place(&args.ids, point);
    int at = place(&args.x, point);
    bool blank = false;
    for (int d = 0; d < args.depth; d++) {
        const int entry =
            entry_of(&args.ranges[d], load_bits(args.ids.type, ids, first + d), report);
        blank |= entry < 0;
        at += max(entry, 0) * args.strides[d];
    }
    store_bits(args.x.type, y, get_global_id(0), blank ? 0 : load_bits(args.x.type, x, at));
}
