/* Copies the tokens at some places end to end. */
KERNEL pack(const sl_cl_pack args, global void *y, global const void *x,
            global const long *places) {
    if (get_global_id(0) >= args.count) return;
    const int index = get_global_id(0), at = places[index / args.width];
    const int token = at / args.tokens * args.row_step + at % args.tokens * args.token_step;
    store_bits(args.type, y, index,
               load_bits(args.type, x, token * args.width + index % args.width));
}
