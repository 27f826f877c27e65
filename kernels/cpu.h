/* Which instructions the kernels may use. */
#pragma once

enum {
    SL_CPU_AVX2 = 1 << 0,   /* with FMA and F16C */
    SL_CPU_AVX512 = 1 << 1, /* F, DQ, BW and VL */
    SL_CPU_AVX_VNNI = 1 << 2,
    SL_CPU_AVX512_VNNI = 1 << 3,
    SL_CPU_AVX512_BF16 = 1 << 4,
};

/* What this CPU has, less what SLUICE_ISA (avx512, avxvnni, avx2 or c) rules out. Any thread may
 * ask. */
unsigned sl_cpu_features(void);
const char *sl_cpu_isa_name(void);

/* A family of kernels is a struct of functions. FAMILY.c defines NAME_c, the plain reference, and
 * FAMILY_simd.c defines SL_SIMD(NAME) once over kernels/vector.h, compiled for each instruction
 * set. */
typedef struct {
    const char *name;
    unsigned needs;
    const void *kernels;
} sl_variant;

/* Defines NAME_variants: best first, the reference last, then a zeroed row. */
#if SL_HAVE_X86_KERNELS
#define SL_DEFINE_VARIANTS(type, name)                                                             \
    extern const type name##_avx512, name##_avx2;                                                  \
    const sl_variant name##_variants[] = {{"avx512", SL_CPU_AVX512, &name##_avx512},               \
                                          {"avx2", SL_CPU_AVX2, &name##_avx2},                     \
                                          {"c", 0, &name##_c},                                     \
                                          {0}}
#else
#define SL_DEFINE_VARIANTS(type, name)                                                             \
    const sl_variant name##_variants[] = {{"c", 0, &name##_c}, {0}}
#endif

/* The kernels of the first row that the CPU supports. */
const void *sl_variant_best(const sl_variant variants[]);
