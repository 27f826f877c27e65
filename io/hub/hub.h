/* Model folders from the Hugging Face hub, kept in the hub's own cache layout. */
#pragma once

#include "engine/status.h"

/* Gives the local folder for "ORG/NAME[@REVISION]", downloading the files that loading needs unless
 * the cache has them. The caller frees *out_folder with sl_free. With `refresh` it asks the hub for
 * the revision's newest commit even if the cache holds a complete one, and checks the cached files.
 * The error names the model. */
sl_code sl_hub_fetch(const char *model, bool refresh, bool progress, char **out_folder,
                     sl_status *st);
