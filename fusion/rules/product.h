/* What the rules that fuse something into a matrix product share. */
#pragma once

#include "fusion/match.h"
#include "nodes/nn/matmul.h"

/* Puts a `matmul`, `linear` or `product` in m->node[0], and its operands in m->value[]. */
void sl_note_product(sl_match *m, sl_node *node);
/* Takes and notes the value's producer, if it is one of those in float32 with a known rank. */
bool sl_take_any_product(sl_match *m, const sl_value *value);
/* The same for one with constant weights and no flatten, transposed left operand or scale row. */
bool sl_take_product(sl_match *m, const sl_value *value);
bool sl_product_has_activation(const sl_match *m);
/* What a `gelu`, `relu`, `tanh` or `sigmoid` node computes. */
sl_activation sl_activation_of(const sl_node *node);
/* A `linear` or `product` of m->value[], with the attributes that the product had. */
sl_node *sl_create_product(sl_match *m);

/* One number for all columns, or one for each. */
typedef struct {
    double number;    /* times the row's entry, if there is a row */
    const float *row; /* or NULL */
    bool divides;     /* by the row's entry instead */
} sl_per_column;

/* What follows the product: y * factor + addend. */
typedef struct {
    sl_per_column factor, addend;
} sl_affine_step;

/* Reads a constant that the root combines with the product. Gives the reason if it cannot. */
const char *sl_read_per_column(const sl_match *m, const sl_value *constant, sl_per_column *out);
/* Why the step cannot join the product's scale and bias, or NULL. */
const char *sl_product_refuses(const sl_match *m, sl_affine_step step);
/* Ends a rewrite: replaces the match with the product and the step in one. */
sl_code sl_product_absorb(sl_match *m, sl_affine_step step);
