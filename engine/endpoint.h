/* A source or a sink, as a pipeline file declares it. The engine only carries it. */
#pragma once

#include "engine/problems.h"
#include "engine/region.h"

/* A key that holds a list or a map has one for each item. */
typedef struct {
    const char *key;
    const char *entry; /* the item's key in a map; else empty */
    const char *text;
} sl_endpoint_setting;

typedef struct {
    const char *name, *kind;
    sl_place place;
    SL_ARRAY(sl_endpoint_setting) settings; /* in a region, so it cannot grow */
} sl_endpoint;

typedef SL_ARRAY(sl_endpoint) sl_endpoint_list; /* likewise */

/* The text of its first setting of that key, or NULL. */
const char *sl_endpoint_get(const sl_endpoint *endpoint, const char *key);
bool sl_endpoint_has(const sl_endpoint *endpoint, const char *key, const char *text);
/* Whether the sink is to get that source's results. */
bool sl_sink_takes(const sl_endpoint *sink, const sl_endpoint *source);

/* Moves everything that the list points to into `region`; false without memory. */
bool sl_endpoints_keep(sl_endpoint_list *list, sl_region *region);
/* Whether they differ in nothing but their places. */
bool sl_endpoints_equal(const sl_endpoint_list *a, const sl_endpoint_list *b);
