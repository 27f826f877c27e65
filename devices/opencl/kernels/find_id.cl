/* If this range's check is the one that failed, puts its first wrong id into the report. It is one
 * group, which has nothing to read in a sound batch. */
KERNEL find_id(const sl_cl_find_id args, global const void *ids, global sl_cl_report *report) {
    local int room[GROUP];
    const long count = report->check == args.range.check ? args.count : 0;
    int found = INT_MAX;
    for (long at = args.first + get_local_id(0) * args.step; at < count && found == INT_MAX;
         at += GROUP * args.step)
        if (is_wrong(&args.range, load_bits(args.type, ids, at))) found = at;
    FOLD_TEAM(int, found, room, GROUP, min(one, other));
    if (get_local_id(0) == 0 && found != INT_MAX) report->id = load_bits(args.type, ids, found);
}
