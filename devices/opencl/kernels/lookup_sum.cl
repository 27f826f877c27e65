/* Adds looked-up rows and dense terms from the left, straight from the tables. */

INLINE float term(const sl_cl_lookup_sum *args, int t, global const float *numbers,
                  global const void *ids, const int point[], global sl_cl_report *report) {
    const int type = args->walks[t].type, at = place(&args->walks[t], point);
    if (type == SL_F32) return numbers[at];
    const int entry = entry_of(&args->ranges[t], load_bits(type, ids, at), report);
    return entry < 0 ? 0 : numbers[entry * args->width + (int)get_global_id(0) % args->width];
}

#define EACH_TERM(X) X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7)
#define PARAMETERS(t) , global const float *numbers##t, global const void *ids##t
#define ADD(t)                                                                                     \
    if (t < args.terms) sum += term(&args, t, numbers##t, ids##t, point, report);

KERNEL lookup_sum(const sl_cl_lookup_sum args, global float *y,
                  global sl_cl_report *report EACH_TERM(PARAMETERS)) {
    if (get_global_id(0) >= args.grid.count) return;
    int point[SL_CL_AXES];
    locate(&args.grid, get_global_id(0), point);
    float sum = -0.0f;
    EACH_TERM(ADD)
    y[get_global_id(0)] = sum;
}
