/* Where a back end keeps what it has compiled. */
#pragma once

/* The caller frees it. NULL if the user has no place for a cache, or without memory. */
char *sl_backend_cache_folder(const char *backend);
