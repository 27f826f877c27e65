/* Copies elements between any two layouts. */
KERNEL copy(const sl_cl_copy args, global void *to, global const void *from) {
    if (get_global_id(0) >= args.grid.count) return;
    int point[SL_CL_AXES];
    locate(&args.grid, get_global_id(0), point);
    store_bits(args.to.type, to, place(&args.to, point),
               load_bits(args.to.type, from, place(&args.from, point)));
}
