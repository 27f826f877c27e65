/* Fusion rules, and what they match with. A rule is a pattern, a guard and a rewrite, in one file
 * under rules/, with a line in rules/table.c. */
#pragma once

#include "engine/map.h"
#include "fusion/edit.h"
#include "fusion/planner.h"

enum { SL_MOST_MATCHED = 48 };

typedef struct sl_rule sl_rule;

/* What lasts for one walk over the graph's nodes, from first to last. */
typedef struct {
    sl_region region; /* for notes that do not fit in an sl_match */
    /* For rules to remember what they met: under a first output's id, under a description of a
     * node, and under bytes that the graph holds. */
    sl_map by_node, by_key, by_contents;
    SL_ARRAY(sl_node *) sources; /* of the current match; see sl_match_through */
    sl_map is_source;
    bool out_of_memory; /* a pattern or guard that sets this fails the planning */
} sl_sweep;

typedef struct {
    sl_graph *graph;
    const sl_planner_settings *settings;
    sl_sweep *sweep;
    const sl_rule *rule;
    sl_node *root; /* the pattern's last node */
    /* The root's operands. Where their order is free, the pattern is tried in both. */
    sl_value *first, *second;
    sl_node *nodes[SL_MOST_MATCHED]; /* taken so far, the root first */
    int count;
    sl_node *made;       /* by sl_match_replace */
    const char *refused; /* by that instead: why the device cannot run the new node */
    sl_status *st;

    /* The rule's own notes, from its pattern to its guard and rewrite. */
    sl_node *node[4];
    sl_value *value[6];
    double real[2];
    void *notes; /* from sl_match_alloc */
} sl_match;

struct sl_rule {
    const char *name;
    const sl_op *roots[6]; /* what the last node may be; none means any */
    /* It only leaves fewer or plainer nodes. Such rules that stand together in the table share a
     * walk, so that however deeply their patterns nest, one walk undoes them. */
    bool simplifies;
    /* Later rules take its pattern apart, so its near misses are noted before they run. */
    bool noted_early;
    /* It leaves nodes in forms that other rules do not know. Such rules end the table, and run once
     * the others have settled and their near misses are noted. */
    bool lowers;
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
/* The same for a node that others may read too: it stays if they do. There may be any number. */
sl_node *sl_match_through(sl_match *m, const sl_value *value, const sl_op *op);
/* Zeroed memory that lasts for the sweep. NULL fails the planning, whatever the pattern returns. */
void *sl_match_alloc(sl_match *m, size_t count, size_t size);
/* Puts an entry in one of the sweep's maps and returns the value. NULL fails as above. */
void *sl_match_remember(sl_match *m, sl_map *map, const void *key, size_t key_size, void *value);

/* Whether any node may be given the value: its rank is known, and no glue stands before it. */
bool sl_value_is_plain(const sl_value *value);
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
/* A further node that a rewrite needs, named ROOT.SUFFIX. NULL without memory. */
sl_node *sl_match_create_helper(sl_match *m, const sl_op *op, const char *suffix,
                                sl_value *const inputs[], int count);
/* Inserts that, or accepts NULL, before the root, and gives its first output. */
sl_code sl_match_insert(sl_match *m, sl_node *node, sl_value **out_value);
/* Inserts the node, gives the root's readers its outputs, and removes the matched nodes. If the
 * root's device could run one of those but not the new node, it leaves them and sets m->refused. */
sl_code sl_match_replace(sl_match *m, sl_node *node);
/* Gives the root's readers a value that exists already, and removes the matched nodes. */
sl_code sl_match_bypass(sl_match *m, sl_value *value);
/* The same with a value for each of the root's outputs. */
sl_code sl_match_bypass_all(sl_match *m, sl_value *const values[]);

/* The taken nodes and then the sources: readers before their operands, as far as the order of
 * matching tells. */
static inline size_t sl_match_size(const sl_match *m) {
    return (size_t)m->count + m->sweep->sources.count;
}
static inline sl_node *sl_match_at(const sl_match *m, size_t index) {
    size_t taken = (size_t)m->count;
    return index < taken ? m->nodes[index] : m->sweep->sources.items[index - taken];
}
