/* Times the float32 products beside the FMA limit.
 *
 *     gemm [-t THREADS] [-r] [[COUNTx]MxKxN...]
 *
 * Without -r it times each backend on packed weights, cycling through more of them than the caches
 * hold, as a model does. With -r it times each way on run-time matrices; COUNT makes them that many
 * attention heads. Candidates take turns, and a figure is the median call's GFLOP/s. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "bench/peak.h"
#include "kernels/cpu.h"
#include "kernels/nn/gemm.h"
#include "kernels/nn/onednn.h"

enum { WEIGHT_BYTES = 40 << 20, MAX_COPIES = 4096, MAX_CANDIDATES = 8 };
enum { TURNS = 15, TURN_NS = 3000000, MAX_SAMPLES = 4000 };

typedef struct {
    long count, m, k, n;
} shape;

typedef struct candidate {
    void (*call)(struct candidate *self);
    sl_gemm_weights **weights; /* the copies that calls cycle through */
    size_t copies, *next;
    sl_gemm_rows rows;
    const sl_gemm_way *way;
    sl_gemm_product product;
    double samples[MAX_SAMPLES];
    size_t sample_count;
} candidate;

static candidate candidates[MAX_CANDIDATES];
static sl_status st;
static int threads = 1;

static void require(bool holds, const char *problem) {
    if (holds) return;
    fprintf(stderr, "gemm: %s\n", problem);
    exit(1);
}

static sl_buffer *numbers(int64_t count) {
    sl_buffer *buffer = sl_buffer_create((size_t)count * sizeof(float));
    require(buffer, "out of memory");
    float *values = buffer->data;
    for (int64_t i = 0; i < count; i++) values[i] = (float)(i * 7919 % 2003 - 1001) / 4096;
    return buffer;
}

static void take_turn(candidate *c) {
    int64_t now = sl_now_ns(), end = now + TURN_NS;
    for (int i = 0; i < MAX_SAMPLES / TURNS && now < end; i++) {
        int64_t start = now;
        c->call(c);
        now = sl_now_ns();
        c->samples[c->sample_count++] = (double)(now - start);
    }
}

static void race(shape s, int count) {
    double peaks[TURNS]; /* measured among the turns, since the clock drifts */
    for (int turn = 0; turn < TURNS; turn++) {
        peaks[turn] = sl_peak_gflops(5) * threads;
        for (int i = 0; i < count; i++) take_turn(&candidates[i]);
    }
    double peak = sl_median(peaks, TURNS);
    printf("%4ld x %4ld x %4ld x %4ld %9.1f", s.count, s.m, s.k, s.n, peak);
    for (candidate *c = candidates; c < candidates + count; c++) {
        double operations = 2.0 * (double)(s.count * s.m) * (double)(s.k * s.n);
        double rate = operations / sl_median(c->samples, c->sample_count);
        printf(" %9.1f %3.0f%%", rate, 100 * rate / peak);
    }
    putchar('\n');
}

static void call_packed(candidate *c) {
    const sl_gemm_weights *weights = c->weights[(*c->next)++ % c->copies];
    require(sl_gemm_apply(weights, &c->rows, &st) == SL_OK, st.text);
}

static void time_packed(shape s) {
    static sl_gemm_weights *weights[MAX_CANDIDATES / 2][MAX_COPIES];
    size_t copies = SL_MIN(WEIGHT_BYTES / sizeof(float) / (size_t)(s.k * s.n) + 1, MAX_COPIES);
    size_t next[MAX_CANDIDATES / 2] = {0};
    s.m *= s.count;
    s.count = 1;
    sl_buffer *a = numbers(s.m * s.k), *b = numbers(s.k * s.n), *c = numbers(s.m * s.n);
    void *cache = NULL;
    sl_gemm_rows rows = {s.m, a->data, c->data, s.k, s.n, {1, b->data}, threads, &cache};
    int count = 0, backends = 0;
    for (; sl_gemm_backends[backends]; backends++) {
        sl_gemm_weights **own = weights[backends];
        for (size_t i = 0; i < copies; i++)
            require(sl_gemm_weights_create(sl_gemm_backends[backends], sl_gemm_best_kernels(),
                                           (sl_matrix){b->data, s.n, 1}, s.k, s.n, &own[i],
                                           &st) == SL_OK,
                    st.text);
        for (int gelu = 0; gelu < 2; gelu++) {
            rows.epilogue.activation = gelu ? SL_ACTIVATION_GELU : SL_ACTIVATION_NONE;
            candidates[count++] = (candidate){call_packed, own, copies, &next[backends], rows};
        }
    }
    race(s, count);
    for (int backend = 0; backend < backends; backend++)
        for (size_t i = 0; i < copies; i++) sl_gemm_weights_destroy(weights[backend][i]);
    sl_gemm_cache_destroy(cache);
    sl_buffer_release(a);
    sl_buffer_release(b);
    sl_buffer_release(c);
}

static void call_way(candidate *c) { require(c->way->run(&c->product, &st) == SL_OK, st.text); }

/* The heads of A and B lie side by side in each row, as they do in attention. */
static void time_run_time(shape s) {
    const sl_gemm_kernels *kernels = sl_gemm_best_kernels();
    sl_buffer *a = numbers(s.count * s.m * s.k), *b = numbers(s.count * s.k * s.n);
    sl_buffer *c = numbers(s.count * s.m * s.n);
    sl_buffer *scratch = numbers((int64_t)sl_gemm_scratch_bytes(kernels, s.m, s.k, threads) / 4);
    void *cache = NULL;
    int count = 0;
    for (const sl_gemm_way *const *way = sl_gemm_ways; *way; way++) {
        for (int transposed = 0; transposed < 2; transposed++) {
            candidate *next = &candidates[count++];
            *next = (candidate){.call = call_way, .way = *way};
            next->product = (sl_gemm_product){
                .kernels = kernels,
                .m = s.m,
                .k = s.k,
                .n = s.n,
                .a = {a->data, s.count * s.k, 1},
                .b = transposed ? (sl_matrix){b->data, 1, s.count * s.k}
                                : (sl_matrix){b->data, s.count * s.n, 1},
                .c = c->data,
                .c_stride = s.n,
                .epilogue.alpha = 1,
                .batch = {1, {s.count}, {s.k}, {transposed ? s.k : s.n}},
                .threads = threads,
                .scratch = scratch->data,
                .cache = &cache,
            };
            next->product.stream = sl_gemm_outgrows_caches(&next->product);
        }
    }
    race(s, count);
    sl_gemm_cache_destroy(cache);
    sl_buffer_release(a);
    sl_buffer_release(b);
    sl_buffer_release(c);
    sl_buffer_release(scratch);
}

static void usual_packed(void) {
    static const long rows[] = {1, 14, 50, 256, 2000};
    static const long sizes[][2] = {{384, 384}, {384, 1152}, {384, 1536}, {1536, 384}, {768, 3072}};
    for (size_t i = 0; i < SL_COUNT_OF(sizes); i++)
        for (size_t j = 0; j < SL_COUNT_OF(rows); j++)
            time_packed((shape){1, rows[j], sizes[i][0], sizes[i][1]});
}

static void usual_run_time(void) {
    static const long tokens[] = {5, 14, 50, 128, 512};
    for (size_t i = 0; i < SL_COUNT_OF(tokens); i++) {
        time_run_time((shape){12, tokens[i], 32, tokens[i]});
        time_run_time((shape){12, tokens[i], tokens[i], 32});
    }
    for (long size = 64; size <= 1024; size *= 4) time_run_time((shape){1, size, size, size});
    time_run_time((shape){1, 1, 256, 10000});
}

/* A number from 1 to a million at *text, which moves past it. */
static long parse_number(char **text) {
    long number = strtol(*text, text, 10);
    require(number >= 1 && number <= 1000000, "expected a number from 1 to 1000000");
    return number;
}

static shape parse_shape(char *text) {
    long sizes[4] = {parse_number(&text)};
    int count = 1;
    while (count < 4 && *text == 'x') {
        text++;
        sizes[count++] = parse_number(&text);
    }
    require(count >= 3 && !*text, "expected a shape such as 14x384x1536 or 12x50x32x50");
    return (shape){count == 4 ? sizes[0] : 1, sizes[count - 3], sizes[count - 2], sizes[count - 1]};
}

static void print_heading(bool run_time) {
    printf("%s, oneDNN %s, %d thread(s)\n", sl_cpu_isa_name(), sl_dnnl_version().text, threads);
    printf("%4s x %4s x %4s x %4s %9s", "", "M", "K", "N", "FMA limit");
    for (const sl_gemm_way *const *way = sl_gemm_ways; run_time && *way; way++)
        printf(" %10s A*B %9s A*B'", (*way)->name, (*way)->name);
    for (const sl_gemm_backend *const *b = sl_gemm_backends; !run_time && *b; b++)
        printf(" %9s+bias %9s+gelu", (*b)->name, (*b)->name);
    putchar('\n');
}

int main(int argc, char **argv) {
    bool run_time = false;
    for (int option; (option = getopt(argc, argv, "rt:")) != -1;) {
        require(option != '?', "usage: gemm [-t THREADS] [-r] [[COUNTx]MxKxN...]");
        if (option == 'r') run_time = true;
        if (option == 't') threads = (int)parse_number(&optarg);
    }
    require(threads <= SL_MAX_CORES, "too many threads");
    print_heading(run_time);
    if (optind == argc) (run_time ? usual_run_time : usual_packed)();
    for (int i = optind; i < argc; i++)
        (run_time ? time_run_time : time_packed)(parse_shape(argv[i]));
    return 0;
}
