/* top_k of long lines, a group for each. An element's rank is its key followed by its index,
 * inverted, so no two are equal. A radix selection finds the k-th rank a byte at a time; the
 * elements that reach it are collected, and sorted by a bitonic network. */

enum { BINS = 256 };

/* The ranks whose bits under `mask` are `bits`: x is the key, and y the index. */
typedef struct {
    ulong2 bits, mask;
} prefix;

INLINE ulong2 rank_of(const sl_cl_top_k *args, global const void *x, int first, int t) {
    return (ulong2)(key_of(args, x, first + t * args->lines.inner), ~(uint)t);
}

INLINE bool before(ulong2 a, ulong2 b) { return a.x > b.x || (a.x == b.x && a.y > b.y); }

/* `shift` counts from the low end of the 32 bits of the index. */
INLINE ulong2 at_shift(ulong byte, int shift) {
    return shift >= 32 ? (ulong2)(byte << (shift - 32), 0) : (ulong2)(0, byte << shift);
}

INLINE int byte_at(ulong2 rank, int shift) {
    return (shift >= 32 ? rank.x >> (shift - 32) : rank.y >> shift) & (BINS - 1);
}

/* One step of the network: each place is compared with the one that differs in these bits. */
INLINE void exchange(const sl_cl_top_k *args, global const void *x, int first, global long *chosen,
                     int bits) {
    const int inner = args->lines.inner;
    for (int i = get_local_id(0); i < args->k; i += GROUP) {
        const int j = i ^ bits;
        if (j < i || j >= args->k) continue;
        const int a = chosen[i * inner], b = chosen[j * inner];
        if (before(rank_of(args, x, first, a), rank_of(args, x, first, b))) continue;
        chosen[i * inner] = b;
        chosen[j * inner] = a;
    }
}

KERNEL top_k_long(const sl_cl_top_k args, global void *values, global long *indices,
                  global const void *x) {
    local int counts[BINS], byte, wanted, settled, collected;
    const int item = get_local_id(0), line = get_group_id(0), inner = args.lines.inner;
    const int first = line_start(&args.lines, line);
    const int out = line / inner * args.k * inner + line % inner;
    if (item == 0) wanted = args.k, settled = collected = 0;

    prefix kth = {(ulong2)0, (ulong2)0};
    for (int shift = args.key_bits + 24; shift >= 0; shift -= 8) {
        for (int bin = item; bin < BINS; bin += GROUP) counts[bin] = 0;
        barrier(CLK_LOCAL_MEM_FENCE);
        /* Once all that share the prefix are wanted, the other bytes do not matter. */
        const bool open = !settled;
        for (int t = item; open && t < args.lines.length; t += GROUP) {
            const ulong2 rank = rank_of(&args, x, first, t);
            if (all((rank & kth.mask) == kth.bits)) atomic_inc(&counts[byte_at(rank, shift)]);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        if (item == 0 && open) {
            int bin = BINS - 1, left = wanted;
            while (counts[bin] < left) left -= counts[bin--];
            byte = bin, wanted = left, settled = counts[bin] == left;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        if (open) kth.bits |= at_shift(byte, shift), kth.mask |= at_shift(BINS - 1, shift);
    }

    for (int t = item; t < args.lines.length; t += GROUP)
        if (!before(kth.bits, rank_of(&args, x, first, t)))
            indices[out + atomic_inc(&collected) * inner] = t;
    barrier(CLK_GLOBAL_MEM_FENCE);
    /* Runs of `run` merge: first against their mirror image, then at halving distances. */
    for (int run = 1, distance = 1; run < args.k;) {
        exchange(&args, x, first, indices + out, distance == run ? 2 * run - 1 : distance);
        barrier(CLK_GLOBAL_MEM_FENCE);
        distance /= 2;
        if (distance == 0) distance = run *= 2;
    }
    for (int i = item; i < args.k; i += GROUP)
        store_bits(args.lines.type, values, out + i * inner,
                   load_bits(args.lines.type, x, first + indices[out + i * inner] * inner));
}
