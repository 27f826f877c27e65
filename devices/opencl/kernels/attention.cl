/* Multi-head attention on padded or packed tokens, without a matrix of scores.
 *
 * A group takes SIDE queries of one head of one row, and passes that row's keys and values through
 * local memory, SIDE at a time. Work-item (slow, fast) scores query `slow` against key `fast`, and
 * holds columns fast, fast + SIDE and so on of that query's result, which it rescales whenever the
 * largest score so far grows. Heads wider than SPAN are shared between groups. */

#define SPAN (SIDE * SL_CL_HELD_COLUMNS)

/* What a group works on. Tokens count from the start of the batch. */
typedef struct {
    int row, head, column;
    int first_query, queries, tile; /* the tile's first query within its row */
    int first_key, keys;
} task;

INLINE task task_of(const sl_cl_attention *args, global const long *offsets) {
    const int spans = tiles_over(args->depth, SPAN), tiles = tiles_over(args->queries, SIDE);
    const int group = get_group_id(0), row = group / spans / tiles / args->heads;
    task own = {row,
                group / spans / tiles % args->heads,
                group % spans * SPAN,
                row * args->queries,
                args->queries,
                group / spans % tiles * SIDE,
                row * args->keys,
                args->keys};
    if (!args->packed) return own;
    own.first_key = offsets[row];
    own.keys = offsets[row + 1] - own.first_key;
    if (!args->first_only) own.first_query = own.first_key, own.queries = own.keys;
    return own;
}

INLINE float biased(const sl_cl_attention *args, const task *own, global const float *key_bias,
                    global const float *bias, int query, int key, float score) {
    if (args->has_key_bias) score += key_bias[args->key_bias_by_row * own->first_key + key];
    if (!args->has_bias) return score;
    return score + bias[own->row * args->bias_strides[0] + own->head * args->bias_strides[1] +
                        query * args->bias_strides[2] + key];
}

/* Whether a query whose softmax is NaN gets weights of 0 instead. */
INLINE bool is_zeroed(const sl_cl_attention *args, const task *own, global const float *key_bias,
                      global const float *bias, int query) {
    if (args->zeroing != SL_ZERO_BLIND) return args->zeroing == SL_ZERO_NAN || own->keys == 0;
    for (int key = 0; key < own->keys; key++)
        if (biased(args, own, key_bias, bias, query, key, 0) != -INFINITY) return false;
    return true;
}

/* Weights of 0 still make NaN of a value that is not finite. */
INLINE float mix_nothing(global const float *v, int at, int stride, int keys) {
    float sum = 0;
    for (int key = 0; key < keys; key++) sum += 0 * v[at + key * stride];
    return sum;
}

/* Copies `width` columns of up to SIDE tokens, and fills the other rows with zeros. */
INLINE void load_tile(local float tile[SIDE][SPAN + 1], global const float *x, int at, int stride,
                      int tokens, int width) {
    const int slow = get_local_id(0) / SIDE;
    for (int column = get_local_id(0) % SIDE; column < width; column += SIDE)
        tile[slow][column] = slow < tokens ? x[at + slow * stride + column] : 0;
}

KERNEL attention(const sl_cl_attention args, global float *y, global const float *q,
                 global const float *k, global const float *v, global const float *key_bias,
                 global const float *bias, global const long *offsets) {
    local float queries[SIDE][SPAN + 1], tokens[SIDE][SPAN + 1];
    local float scores[SIDE][SIDE + 1], weights[SIDE][SIDE + 1];
    const task own = task_of(&args, offsets);
    const int slow = get_local_id(0) / SIDE, fast = get_local_id(0) % SIDE, query = own.tile + slow;
    const int head = own.head * args.depth, width = min(SPAN, args.depth - own.column);
    const int q_at = (own.first_query + own.tile) * args.q_stride + head;
    const int k_at = own.first_key * args.kv_stride + args.k_offset + head;
    const int v_at = own.first_key * args.kv_stride + args.v_offset + head + own.column;
    const int keys = own.tile < own.queries ? own.keys : 0;
    float largest = -FLT_MAX, sum = 0, mixed[SL_CL_HELD_COLUMNS] = {0};

    for (int key = 0; key < keys; key += SIDE) {
        float dot = 0;
        for (int from = 0; from < args.depth; from += SPAN) {
            const int count = min(SPAN, args.depth - from);
            if (key == 0 || args.depth > SPAN)
                load_tile(queries, q, q_at + from, args.q_stride, own.queries - own.tile, count);
            load_tile(tokens, k, k_at + key * args.kv_stride + from, args.kv_stride, keys - key,
                      count);
            barrier(CLK_LOCAL_MEM_FENCE);
            for (int i = 0; i < count; i++) dot = fma(queries[slow][i], tokens[fast][i], dot);
            barrier(CLK_LOCAL_MEM_FENCE);
        }
        const float score =
            query < own.queries && key + fast < keys
                ? biased(&args, &own, key_bias, bias, query, key + fast, dot * args.scale)
                : -INFINITY;
        scores[slow][fast] = score;
        load_tile(tokens, v, v_at + key * args.kv_stride, args.kv_stride, keys - key, width);
        barrier(CLK_LOCAL_MEM_FENCE);
        const float before = largest;
        for (int i = 0; i < SIDE; i++)
            largest = scores[slow][i] > largest ? scores[slow][i] : largest;
        weights[slow][fast] = exp(score - largest);
        const float fading = key == 0 ? 0 : exp(before - largest);
        barrier(CLK_LOCAL_MEM_FENCE);
        sum *= fading;
        for (int i = 0; i < SIDE; i++) sum += weights[slow][i];
#pragma unroll
        for (int held = 0; held < SL_CL_HELD_COLUMNS; held++) {
            if (held * SIDE + fast >= width) continue;
            float total = mixed[held] * fading;
            for (int i = 0; i < SIDE; i++)
                total = fma(weights[slow][i], tokens[i][held * SIDE + fast], total);
            mixed[held] = total;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }

    if (query >= own.queries) return;
    const bool zeroed = !(sum > 0) && is_zeroed(&args, &own, key_bias, bias, query);
    global float *out = y + (own.first_query + query) * args.heads * args.depth + head + own.column;
#pragma unroll
    for (int held = 0; held < SL_CL_HELD_COLUMNS; held++) {
        const int column = held * SIDE + fast;
        if (column < width)
            out[column] = zeroed ? mix_nothing(v, v_at + column, args.kv_stride, keys)
                                 : mixed[held] / sum;
    }
}
