/* Building one node of a config, once the nodes that it reads are built. */
#pragma once

#include "io/config/loader.h"

/* A node's entry, sorted out by its operator's tables. */
typedef struct {
    sl_definition *definition;
    const char *name;
    sl_place place;
    const sl_op *op;
    sl_yaml *operands;    /* `input` or `inputs`, or NULL */
    sl_yaml **attributes; /* as op->attributes; NULL where not given */
    sl_yaml **shorthands; /* as op->inputs; likewise */
    sl_attr *attr;        /* the attributes' values */
    const sl_group *group;
    bool sound; /* nothing is wrong with it so far */
} sl_node_draft;

/* An operator that stands for a whole model. `op` holds only its name and attributes. */
typedef struct {
    sl_op op;
    void (*build)(sl_loader *loader, sl_node_draft *draft);
} sl_inliner;

extern const sl_inliner sl_inliners[]; /* ends with a zeroed entry */
const sl_inliner *sl_find_inliner(const char *name);

/* Whether every node has that key, whatever its operator. */
bool sl_is_common_key(const char *key);

void sl_build_node(sl_loader *loader, sl_definition *node);

/* labels.c: whether it is a top_k with `labels`, and that further output of its node, or NULL. */
bool sl_draft_has_labels(const sl_node_draft *draft);
sl_value *sl_build_labels(sl_loader *loader, const sl_node_draft *draft, const sl_node *top_k);

/* The values at `ports`: one each, NULL where it is left out, and any number for a last port that
 * takes many. Gives NULL if any could not be read. */
sl_value **sl_read_operands(sl_loader *loader, const sl_node_draft *draft, const sl_port *ports,
                            int *out_count);
/* For a node whose ports are not known: reports the names in `operands` that name nothing. */
void sl_check_references(sl_loader *loader, const sl_yaml *operands);
