#include "kernels/cpu.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "engine/log.h"

#if SL_HAVE_X86_KERNELS
#include <cpuid.h>

/* Not every compiler's __builtin_cpu_supports knows this one. */
static bool has_avx_vnni(void) {
    unsigned eax, ebx, ecx, edx;
    return __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) && eax & bit_AVXVNNI;
}
#endif

static unsigned features;

static unsigned hardware_features(void) {
#if SL_HAVE_X86_KERNELS
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return 0;
    if (SL_EMULATE_AVX512)
        return SL_CPU_AVX2 | SL_CPU_AVX512 | SL_CPU_AVX512_BF16 | SL_CPU_AVX_VNNI;
    bool wide = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
    return SL_CPU_AVX2 | (wide ? SL_CPU_AVX512 : 0) | (has_avx_vnni() ? SL_CPU_AVX_VNNI : 0) |
           (wide && __builtin_cpu_supports("avx512vnni") ? SL_CPU_AVX512_VNNI : 0) |
           (wide && __builtin_cpu_supports("avx512bf16") ? SL_CPU_AVX512_BF16 : 0);
#else
    return 0;
#endif
}

static void detect(void) {
    features = hardware_features();
    const char *limit = getenv("SLUICE_ISA");
    if (!limit || !*limit || strcmp(limit, "avx512") == 0) return;
    if (strcmp(limit, "avxvnni") == 0)
        features &= SL_CPU_AVX2 | SL_CPU_AVX_VNNI;
    else if (strcmp(limit, "avx2") == 0)
        features &= SL_CPU_AVX2;
    else if (strcmp(limit, "c") == 0)
        features = 0;
    else
        sl_log(SL_LOG_WARNING, "SLUICE_ISA is '%s', not avx512, avxvnni, avx2 or c; ignoring it",
               limit);
}

unsigned sl_cpu_features(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, detect);
    return features;
}

const char *sl_cpu_isa_name(void) {
    unsigned have = sl_cpu_features();
    return have & SL_CPU_AVX512 ? "avx512" : have & SL_CPU_AVX2 ? "avx2" : "c";
}

const void *sl_variant_best(const sl_variant variants[]) {
    unsigned have = sl_cpu_features();
    while (variants->needs & ~have) variants++;
    return variants->kernels;
}
