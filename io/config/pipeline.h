/* Inlining one pipeline file into another. */
#pragma once

#include "io/config/node.h"

/* The operator, for the table of inliners. */
extern const sl_attribute sl_pipeline_attributes[];
void sl_build_pipeline(sl_loader *loader, sl_node_draft *draft);

/* A file while it is inlined. It starts out zeroed but for `use`, and must not move. */
typedef struct {
    sl_inlining use;
    sl_loader loader;
    sl_problems problems;
} sl_inner;

/* Reads the file, for sl_loader_build. Whatever it returns, sl_inner_close must follow. */
bool sl_inner_open(sl_inner *inner, const char *path, const char *group_prefix);
/* Hands its problems to the outer file, each with `whence` appended. */
void sl_inner_close(sl_inner *inner, const char *whence);
