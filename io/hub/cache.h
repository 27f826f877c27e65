/* One model's part of the hub's cache, laid out as huggingface_hub does it:
 *
 *   models--ORG--NAME/blobs/ETAG               a file's contents, named by their checksum
 *   models--ORG--NAME/snapshots/COMMIT/FILE    a link to a blob
 *   models--ORG--NAME/.no_exist/COMMIT/FILE    says that the commit has no such file
 *   models--ORG--NAME/trees/COMMIT.json        lists the commit's files; we only read it
 *   models--ORG--NAME/refs/REVISION            holds a commit
 *   .locks/models--ORG--NAME/ETAG.lock         held while a blob is written
 */
#pragma once

#include "engine/status.h"

enum { SL_HUB_PATH_BYTES = 4096, SL_HUB_NAME_BYTES = 512, SL_HUB_COMMIT_DIGITS = 40 };

/* Every part of a path is bounded where it enters, so none is ever cut short. */
typedef struct {
    char text[SL_HUB_PATH_BYTES];
} sl_hub_path;

sl_hub_path sl_hub_path_of(const char *format, ...) SL_PRINTF(1, 2);

/* Whether a name stays inside the folder that it is joined to, and is short enough. */
bool sl_hub_name_safe(const char *name);
bool sl_hub_is_hex(const char *text, size_t digits); /* lower case, and exactly that many */

/* Hugging Face's folder in the user's cache, which also holds the stored token. */
sl_code sl_hub_home(sl_hub_path *out_home, sl_status *st);
/* A short file without white space at its ends; false if it is missing or does not fit. */
bool sl_hub_read_word(const char *path, char *out_word, size_t size);

typedef struct {
    sl_hub_path folder, locks;
    char commit[SL_HUB_COMMIT_DIGITS + 1]; /* whose snapshot the functions below work on */
} sl_hub_cache;

typedef enum { SL_HUB_UNKNOWN, SL_HUB_PRESENT, SL_HUB_ABSENT } sl_hub_presence;

sl_code sl_hub_cache_init(sl_hub_cache *cache, const char *org, const char *name, sl_status *st);
/* Sets the commit to the one that the revision last meant; false if the cache does not know. */
bool sl_hub_cache_resolve(sl_hub_cache *cache, const char *revision);
sl_code sl_hub_cache_remember(const sl_hub_cache *cache, const char *revision, sl_status *st);

sl_hub_path sl_hub_cache_snapshot(const sl_hub_cache *cache);
sl_hub_path sl_hub_cache_file(const sl_hub_cache *cache, const char *file);
sl_hub_presence sl_hub_cache_presence(const sl_hub_cache *cache, const char *file);
sl_code sl_hub_cache_mark_absent(const sl_hub_cache *cache, const char *file, sl_status *st);

/* Waits for the sole right to write a blob and links to it. Closing *out_lock gives it up. */
sl_code sl_hub_cache_lock(const sl_hub_cache *cache, const char *etag, int *out_lock,
                          sl_status *st);
sl_hub_path sl_hub_cache_blob(const sl_hub_cache *cache, const char *etag);
/* Makes the snapshot's file a link to the blob, in one step. Needs the lock. */
sl_code sl_hub_cache_link(const sl_hub_cache *cache, const char *file, const char *etag,
                          sl_status *st);

/* Fails with errno's cause, for a path in the cache. */
sl_code sl_hub_cannot_write(const char *path, sl_status *st);
