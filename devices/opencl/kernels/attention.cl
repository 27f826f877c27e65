/* Multi-head attention on padded or packed tokens, without a matrix of scores.
 *
 * A group takes SIDE queries of one head of one row, and passes that row's keys and values through
 * local memory, SIDE at a time. Work-item (slow, fast) scores query `slow` against key `fast`, and
 * holds quads fast, fast + SIDE and so on of that query's result, which it rescales whenever the
 * largest score so far grows. A quad is four neighbouring columns. Heads wider than SPAN are shared
 * between groups. */

#define SPAN (SIDE * SL_CL_HELD_COLUMNS)
#define HELD_QUADS (SL_CL_HELD_COLUMNS / 4)

/* The gap spreads the tokens over the banks. */
typedef float4 token_in_tile[SPAN / 4 + 1];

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

/* Copies `width` columns of up to SIDE tokens, and fills the last quad and the other tokens with
 * zeros. */
INLINE void load_tile(local token_in_tile *tile, global const float *x, int at, int stride,
                      int tokens, int width) {
    const int slow = get_local_id(0) / SIDE;
#pragma unroll
    for (int held = 0; held < HELD_QUADS; held++) {
        const int quad = held * SIDE + get_local_id(0) % SIDE, left = width - 4 * quad;
        if (left <= 0) continue;
        global const float *from = x + (slow < tokens ? at + slow * stride + 4 * quad : 0);
        float4 value = 0;
        if (slow < tokens)
            value = left >= 4 ? vload4(0, from)
                              : (float4)(from[0], left > 1 ? from[1] : 0, left > 2 ? from[2] : 0, 0);
        tile[slow][quad] = value;
    }
}

KERNEL attention(const sl_cl_attention args, global float *y, global const float *q,
                 global const float *k, global const float *v, global const float *key_bias,
                 global const float *bias, global const long *offsets) {
    local token_in_tile queries[SIDE], tokens[SIDE];
    local float scores[SIDE][SIDE + 1], weights[SIDE][SIDE + 1];
    const task own = task_of(&args, offsets);
    const int slow = get_local_id(0) / SIDE, fast = get_local_id(0) % SIDE, query = own.tile + slow;
    const int head = own.head * args.depth, width = min(SPAN, args.depth - own.column);
    const int q_at = (own.first_query + own.tile) * args.q_stride + head;
    const int k_at = own.first_key * args.kv_stride + args.k_offset + head;
    const int v_at = own.first_key * args.kv_stride + args.v_offset + head + own.column;
    const int keys = own.tile < own.queries ? own.keys : 0;
    float largest = -FLT_MAX, sum = 0;
    float4 mixed[HELD_QUADS] = {(float4)0};

    for (int key = 0; key < keys; key += SIDE) {
        float4 dots = 0;
        for (int from = 0; from < args.depth; from += SPAN) {
            const int count = min(SPAN, args.depth - from);
            if (key == 0 || args.depth > SPAN)
                load_tile(queries, q, q_at + from, args.q_stride, own.queries - own.tile, count);
            load_tile(tokens, k, k_at + key * args.kv_stride + from, args.kv_stride, keys - key,
                      count);
            barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll
            for (int i = 0; i < SPAN / 4; i++)
                if (4 * i < count) dots = fma(queries[slow][i], tokens[fast][i], dots);
            barrier(CLK_LOCAL_MEM_FENCE);
        }
        const float dot = dots.x + dots.y + dots.z + dots.w;
        const float score =
            query < own.queries && key + fast < keys
                ? biased(&args, &own, key_bias, bias, query, key + fast, dot * args.scale)
                : -INFINITY;
        scores[slow][fast] = score;
        load_tile(tokens, v, v_at + key * args.kv_stride, args.kv_stride, keys - key, width);
        barrier(CLK_LOCAL_MEM_FENCE);
        const float before = largest;
#pragma unroll
        for (int i = 0; i < SIDE; i++)
            largest = scores[slow][i] > largest ? scores[slow][i] : largest;
        weights[slow][fast] = exp(score - largest);
        const float fading = key == 0 || before == largest ? 1 : exp(before - largest);
        barrier(CLK_LOCAL_MEM_FENCE);
        sum *= fading;
#pragma unroll
        for (int i = 0; i < SIDE; i++) sum += weights[slow][i];
#pragma unroll
        for (int held = 0; held < HELD_QUADS; held++) {
            const int quad = held * SIDE + fast;
            if (4 * quad >= width) continue;
            float4 total = mixed[held] * fading;
#pragma unroll
            for (int i = 0; i < SIDE; i++)
                total = fma((float4)weights[slow][i], tokens[i][quad], total);
            mixed[held] = total;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }

    if (query >= own.queries) return;
    const bool zeroed = !(sum > 0) && is_zeroed(&args, &own, key_bias, bias, query);
    global float *out = y + (own.first_query + query) * args.heads * args.depth + head + own.column;
#pragma unroll
    for (int held = 0; held < HELD_QUADS; held++) {
        const int column = 4 * (held * SIDE + fast);
        const float4 result = mixed[held] / sum;
        if (column + 4 <= width && !zeroed) {
            vstore4(result, 0, out + column);
            continue;
        }
        const float parts[] = {result.x, result.y, result.z, result.w};
        for (int i = 0; i < min(4, width - column); i++)
            out[column + i] =
                zeroed ? mix_nothing(v, v_at + column + i, args.kv_stride, keys) : parts[i];
    }
}
