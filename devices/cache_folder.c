#include "devices/cache_folder.h"

#include <stdlib.h>

#include "engine/alloc.h"

char *sl_backend_cache_folder(const char *backend) {
    const char *caches = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    if (caches && *caches) return sl_format("%s/sluice/%s", caches, backend);
    return home && *home ? sl_format("%s/.cache/sluice/%s", home, backend) : NULL;
}
