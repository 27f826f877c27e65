/* What `sluice devices` shows. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>

/* The back ends with their bridges, and with `search` the devices that they find. A new reference,
 * or NULL without memory. */
json_t *sl_report_devices(bool search);
void sl_report_write_devices(const json_t *report, FILE *out);
/* A table in Markdown, which is also the manual's. False without memory. */
bool sl_report_write_bridges(const json_t *report, FILE *out);
