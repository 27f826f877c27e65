#include "bench/peak.h"

#include <stdlib.h>

#include "engine/units.h"
#include "kernels/cpu.h"

#if SL_HAVE_X86_KERNELS
#include <immintrin.h>
#endif

/* More independent sums than two FMA units have stages, and few enough for 16 registers. */
enum { CHAINS = 12, ROUNDS = 200000, MAX_RUNS = 1000 };

/* Defines a function that does its work and returns the number of operations. The volatile values
 * keep the compiler from working the sums out, or leaving them out. */
#define DEFINE_BURN(name, vector, fma)                                                             \
    static double name(void) {                                                                     \
        volatile vector opaque = {0.5f};                                                           \
        vector factor = opaque, sums[CHAINS];                                                      \
        for (int i = 0; i < CHAINS; i++) sums[i] = opaque;                                         \
        for (int round = 0; round < ROUNDS; round++) {                                             \
            _Pragma("GCC unroll 12") for (int i = 0; i < CHAINS; i++) sums[i] =                    \
                fma(sums[i], factor, factor);                                                      \
        }                                                                                          \
        _Pragma("GCC unroll 12") for (int i = 0; i < CHAINS; i++) opaque = sums[i];                \
        return 2.0 * ROUNDS * CHAINS * sizeof(vector) / sizeof(float);                             \
    }

typedef float four_floats __attribute__((vector_size(16)));
#define MULTIPLY_ADD(a, b, c) ((a) * (b) + (c))
DEFINE_BURN(burn_portable, four_floats, MULTIPLY_ADD)

#if SL_HAVE_X86_KERNELS
static double burn_avx2(void) __attribute__((target("avx2,fma")));
static double burn_avx512(void) __attribute__((target("avx512f")));
DEFINE_BURN(burn_avx2, __m256, _mm256_fmadd_ps)
DEFINE_BURN(burn_avx512, __m512, _mm512_fmadd_ps)
#endif

static double burn(void) {
#if SL_HAVE_X86_KERNELS
    if (sl_cpu_features() & SL_CPU_AVX512 && !SL_EMULATE_AVX512) return burn_avx512();
    if (sl_cpu_features() & SL_CPU_AVX2) return burn_avx2();
#endif
    return burn_portable();
}

static int compare(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

double sl_median(double values[], size_t count) {
    qsort(values, count, sizeof *values, compare);
    return values[count / 2];
}

double sl_peak_gflops(size_t runs) {
    double rates[MAX_RUNS];
    runs = SL_MIN(runs, MAX_RUNS);
    for (size_t i = 0; i < runs; i++) {
        int64_t start = sl_now_ns();
        double operations = burn();
        rates[i] = operations / (double)(sl_now_ns() - start);
    }
    return sl_median(rates, runs);
}
