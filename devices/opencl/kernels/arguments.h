/* The first argument of each kernel. This file is both C and OpenCL C, so it keeps to the types
 * that are alike in both. Offsets, strides and counts are in elements. A type is an sl_dtype. */
#ifndef __OPENCL_VERSION__
#pragma once

#include <stdint.h>
#else
typedef long int64_t;
#endif

enum { SL_CL_AXES = 8, SL_CL_CHAIN_OPERANDS = 12, SL_CL_CHAIN_LENGTH = 32, SL_CL_TERMS = 8 };

/* The elements that a kernel visits, in row-major order. */
typedef struct {
    int count, rank, shape[SL_CL_AXES];
} sl_cl_grid;

/* Where a buffer has its element for each point of a grid. */
typedef struct {
    int type, offset, strides[SL_CL_AXES];
} sl_cl_walk;

/* What a batch's kernels found wrong with its data. Checks are numbered in the order in which the
 * CPU makes them, and the lowest that failed is kept. */
enum { SL_CL_ALL_WELL = 0x7f7f7f7f };

typedef struct {
    int64_t id;
    int check, unused;
} sl_cl_report;

/* What an id may be. Outside low..size-1 it fails check number `check`. */
typedef struct {
    int64_t padding; /* gives zeros, if `padded` */
    int padded, low, size, check;
} sl_cl_range;

typedef struct {
    sl_cl_grid grid;
    sl_cl_walk to, from;
} sl_cl_copy;

/* `outer` holds all axes but two: one has no gaps in the source, and one none in the target. */
typedef struct {
    sl_cl_copy outer;
    int rows, columns, to_stride, from_stride;
} sl_cl_transpose;

/* Functions of operands a, b and c, and of a number d. */
typedef enum {
    SL_CL_MAP_CAST,
    SL_CL_MAP_UNARY,    /* `function` is an sl_unary */
    SL_CL_MAP_BINARY,   /* an sl_binary */
    SL_CL_MAP_MOD,      /* 1 for the sign of a */
    SL_CL_MAP_COMPARE,  /* the set of orders for which it holds */
    SL_CL_MAP_EITHER,   /* a == b or a == c */
    SL_CL_MAP_CLIP,     /* a between b and c */
    SL_CL_MAP_AFFINE,   /* (a + b) * c + d */
    SL_CL_MAP_KEY_BIAS, /* an sl_mask_form; b is the fill */
    SL_CL_MAP_WHERE,
    SL_CL_MAP_RANGE,    /* from b, in steps of c */
    SL_CL_MAP_TRIANGLE, /* 1 for the upper one, from diagonal b, of matrices of c by d */
} sl_cl_mapping;

enum { SL_CL_BELOW = 1, SL_CL_SAME = 2, SL_CL_ABOVE = 4, SL_CL_UNORDERED = 8 };

typedef struct {
    int64_t integers[4]; /* these stand for the operands that have no type, */
    float reals[4];      /* or these, if it computes in floats */
    int kind, function, real, check;
    sl_cl_grid grid;
    sl_cl_walk y, x[3];
} sl_cl_map;

/* Laid out as sl_instruction. */
typedef struct {
    int kind, function, scalar;
    float numbers[3];
    int64_t a, b, slot;
} sl_cl_instruction;

typedef struct {
    int length, operands;
    sl_cl_grid grid;
    sl_cl_walk x[SL_CL_CHAIN_OPERANDS];
} sl_cl_chain;

/* Each element has `depth` adjacent ids, which each choose along one axis of x. */
typedef struct {
    sl_cl_range ranges[SL_CL_AXES];
    int strides[SL_CL_AXES], depth, unused;
    sl_cl_grid grid;
    sl_cl_walk x, ids;
} sl_cl_take;

/* Every `step`th id from `first`. */
typedef struct {
    sl_cl_range range;
    int type, first, step, count;
} sl_cl_find_id;

/* A term's walk is over its ids, or else over its float32 numbers. */
typedef struct {
    sl_cl_range ranges[SL_CL_TERMS];
    int terms, width;
    sl_cl_grid grid;
    sl_cl_walk walks[SL_CL_TERMS];
} sl_cl_lookup_sum;

/* Token i of the result is token place / tokens * row_step + place % tokens * token_step of x. */
typedef struct {
    int type, count, width, tokens, row_step, token_step;
} sl_cl_pack;

typedef struct {
    int offset, row_stride, column_stride, batch_stride;
} sl_cl_matrices;

typedef struct {
    int type, m, n, k;
    sl_cl_matrices a, b;
} sl_cl_multiply;

enum { SL_CL_EPILOGUE_COLUMNS = 8 };

typedef struct {
    float alpha;
    int rows, columns;
    int function; /* an sl_unary, or -1 */
    int has_scale, has_bias, has_residual;
} sl_cl_epilogue;

/* Element t of line l is number (l / inner * length + t) * inner + l % inner. A team of `lanes`
 * neighbouring work-items, a power of two, shares a line. */
typedef struct {
    int type, count, length, inner, lanes;
} sl_cl_lines;

typedef struct {
    sl_cl_lines lines;
    int log;
} sl_cl_softmax;

typedef struct {
    sl_cl_lines lines;
    float epsilon;
    int has_residual, has_gain, has_bias;
} sl_cl_layer_norm;

typedef struct {
    sl_cl_lines lines;
    int exclusive, reverse;
} sl_cl_cum_sum;

typedef struct {
    sl_cl_lines lines;
    int k, largest;
    int key_bits; /* of the type */
} sl_cl_top_k;

typedef struct {
    int64_t start; /* the total of no integers */
    sl_cl_lines lines;
    int fold, mean, unused;
} sl_cl_reduce;

typedef struct {
    int type, mask_type, tokens, width;
    int packed, first_only, normalize;
} sl_cl_pooling;

/* Columns of a head's result that one work-item of attention holds. */
enum { SL_CL_HELD_COLUMNS = 8 };

typedef struct {
    float scale;
    int heads, depth, queries, keys; /* the last two of the longest row */
    int k_offset, v_offset, q_stride, kv_stride;
    int packed, first_only, zeroing;
    int has_key_bias, key_bias_by_row, has_bias, bias_strides[3];
} sl_cl_attention;
