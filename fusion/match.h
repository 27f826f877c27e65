/* Fusion rules, and what they match with. A rule is a pattern, a guard and a rewrite, in one file
 * under rules/, with a line in rules/table.c. */
#pragma once

#include "fusion/edit.h"

enum { SL_MOST_MATCHED = 48 };

typedef struct sl_rule sl_rule;

typedef struct {
    sl_graph *graph;
    const sl_rule *rule;
    sl_node *root; /* the pattern's last node */
    /* The root's operands. Where their order is free, the pattern is tried in both. */
    sl_value *first, *second;
    sl_node *nodes[SL_MOST_MATCHED]; /* taken so far, the root first */
    int count;
    sl_status *st;

    /* The rule's own notes, from its pattern to its guard and rewrite. */
    sl_node *node[4];
    sl_value *value[6];
    double real[2];
} sl_match;

struct sl_rule {
    const char *name;
    const sl_op *roots[6]; /* what the last node may be; none means any */
    /* Takes the nodes before the root with sl_match_take. The matcher then checks that they are in
     * the root's group, and that nothing else reads the values between them. */
    bool (*pattern)(sl_match *m);
    /* Optional. Why the rule must not apply here, or NULL. */
    const char *(*guard)(sl_match *m);
    /* Ends with sl_match_replace or sl_match_bypass. */
    sl_code (*rewrite)(sl_match *m);
};

extern const sl_rule *const sl_rules[]; /* in the order tried; ends with NULL */

/* The value's producer, which joins the match, if it is that operator; else NULL. */
sl_node *sl_match_take(sl_match *m, const sl_value *value, const sl_op *op);

/* Whether the value is a constant of one number. */
bool sl_value_scalar(const sl_value *value, double *out_number);
/* Whether that number is `wanted`, to the digits that exporters write. */
bool sl_value_near(const sl_value *value, double wanted);
/* Of a node's two operands, the one beside a constant near `wanted`; or NULL. */
sl_value *sl_operand_beside(const sl_node *node, double wanted);
/* Whether the value is a constant of `width` elements, all along its last axis. */
bool sl_value_is_row(const sl_value *value, sl_dim width);
/* Whether a value has the shape of the root's output, so that nothing between broadcast it. */
bool sl_match_keeps_shape(const sl_match *m, const sl_value *value);

/* A node to stand in for the match, with the attributes of `like` if that is the same operator.
 * NULL without memory, which sl_match_replace accepts. */
sl_node *sl_match_create(sl_match *m, const sl_op *op, const sl_node *like,
                         sl_value *const inputs[], int count);
/* Inserts the node, gives the root's readers its outputs, and removes the matched nodes. */
sl_code sl_match_replace(sl_match *m, sl_node *node);
/* Gives the root's readers a value that exists already, and removes the matched nodes. */
sl_code sl_match_bypass(sl_match *m, sl_value *value);
