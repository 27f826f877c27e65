#include "io/hub/hub.h"

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "engine/alloc.h"
#include "engine/array.h"
#include "engine/map.h"
#include "io/hub/download.h"
#include "io/hub/needs.h"

enum { MAX_PART_BYTES = 96, MAX_LISTING_BYTES = 16 << 20 };

typedef struct {
    char org[MAX_PART_BYTES + 1], name[MAX_PART_BYTES + 1];
    char repository[2 * MAX_PART_BYTES + 2]; /* ORG/NAME */
    const char *revision;
    bool progress;
    sl_hub_cache cache;

    sl_hub_client *client;
    SL_ARRAY(char) listing_text;
    json_t *listing;
    sl_map listed; /* the listing's file names */
} fetch;

/* The hub's own rule, which also keeps the cache's folder names unambiguous. */
static bool take_part(const char **text, char out[MAX_PART_BYTES + 1]) {
    size_t size =
        strspn(*text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-");
    if (size > MAX_PART_BYTES) return false;
    snprintf(out, MAX_PART_BYTES + 1, "%.*s", (int)size, *text);
    *text += size;
    return sl_hub_name_safe(out) && !strstr(out, "--");
}

static sl_code parse_model(fetch *f, const char *text, sl_status *st) {
    bool valid = take_part(&text, f->org) && *text++ == '/' && take_part(&text, f->name) &&
                 (!*text || (*text == '@' && sl_hub_name_safe(text + 1)));
    if (!valid)
        return sl_fail(st, SL_INVALID_INPUT, "expected hf:ORG/NAME or hf:ORG/NAME@REVISION");
    snprintf(f->repository, sizeof f->repository, "%s/%s", f->org, f->name);
    f->revision = *text ? text + 1 : "main";
    return SL_OK;
}

static bool offline(void) {
    static const char *const yes[] = {"1", "on", "yes", "true"};
    const char *value = getenv("HF_HUB_OFFLINE");
    for (size_t i = 0; value && i < SL_COUNT_OF(yes); i++)
        if (strcasecmp(value, yes[i]) == 0) return true;
    return false;
}

static sl_code provide_cached(void *context, const char *file, bool *out_present, sl_status *st) {
    const fetch *f = context;
    if (!out_present) return SL_OK;
    sl_hub_presence presence = sl_hub_cache_presence(&f->cache, file);
    if (presence == SL_HUB_UNKNOWN)
        return sl_fail(st, SL_NOT_FOUND, "the cached copy is not known to be complete (%s)", file);
    *out_present = presence == SL_HUB_PRESENT;
    return SL_OK;
}

static sl_code from_cache(fetch *f, sl_status *st) {
    if (!sl_hub_cache_resolve(&f->cache, f->revision))
        return sl_fail(st, SL_NOT_FOUND, "the model is not in the cache");
    return sl_hub_gather(&f->cache, f->repository, provide_cached, f, st);
}

static sl_code collect_listing(void *context, const char *data, size_t size, sl_status *st) {
    fetch *f = context;
    size_t total = f->listing_text.count + size;
    if (total > MAX_LISTING_BYTES)
        return sl_fail(st, SL_TOO_LARGE, "the hub's list of files is longer than %d MiB",
                       MAX_LISTING_BYTES >> 20);
    if (!sl_array_reserve(&f->listing_text, total + 1)) return sl_no_memory(st);
    memcpy(f->listing_text.items + f->listing_text.count, data, size);
    f->listing_text.count = total;
    return SL_OK;
}

static sl_code read_listing(fetch *f, sl_status *st) {
    SL_TRY(sl_hub_client_list(f->client, f->revision, collect_listing, f, st));
    f->listing = json_loadb(f->listing_text.items, f->listing_text.count, 0, NULL);
    const char *commit = json_string_value(json_object_get(f->listing, "sha"));
    const json_t *files = json_object_get(f->listing, "siblings");
    if (!commit || !sl_hub_is_hex(commit, SL_HUB_COMMIT_DIGITS) || !json_is_array(files))
        return sl_fail(st, SL_UNAVAILABLE,
                       "the hub's answer is not a commit with a list of files; check HF_ENDPOINT "
                       "and any proxy");
    if (sl_hub_is_hex(f->revision, SL_HUB_COMMIT_DIGITS) && strcmp(commit, f->revision) != 0)
        return sl_fail(st, SL_UNAVAILABLE, "the hub answered with another commit, %s", commit);
    memcpy(f->cache.commit, commit, sizeof f->cache.commit);
    for (size_t i = 0; i < json_array_size(files); i++) {
        const char *name =
            json_string_value(json_object_get(json_array_get(files, i), "rfilename"));
        if (name && !sl_map_put(&f->listed, name, strlen(name), f)) return sl_no_memory(st);
    }
    return SL_OK;
}

static sl_code provide_online(void *context, const char *file, bool *out_present, sl_status *st) {
    fetch *f = context;
    bool listed = sl_map_get(&f->listed, file, strlen(file)) != NULL;
    if (out_present) *out_present = listed;
    if (!listed) return sl_hub_cache_mark_absent(&f->cache, file, st);
    if (sl_hub_download(f->client, &f->cache, file, f->progress, st) != SL_OK)
        return sl_context(st, "%s", file);
    return SL_OK;
}

static sl_code from_hub(fetch *f, sl_status *st) {
    sl_code code = sl_hub_client_create(f->repository, &f->client, st);
    if (code == SL_OK) code = read_listing(f, st);
    if (code == SL_OK) code = sl_hub_gather(&f->cache, f->repository, provide_online, f, st);
    /* Last, so that an update that fails leaves the revision on the commit that worked. */
    if (code == SL_OK) code = sl_hub_cache_remember(&f->cache, f->revision, st);
    sl_hub_client_destroy(f->client);
    sl_map_deinit(&f->listed);
    json_decref(f->listing);
    sl_free(f->listing_text.items);
    return code;
}

static sl_code complete_snapshot(fetch *f, const char *model, bool refresh, sl_status *st) {
    SL_TRY(parse_model(f, model, st));
    SL_TRY(sl_hub_cache_init(&f->cache, f->org, f->name, st));
    if (!offline()) return !refresh && from_cache(f, st) == SL_OK ? SL_OK : from_hub(f, st);
    if (from_cache(f, st) == SL_OK) return SL_OK;
    sl_status cause = *st;
    return sl_fail(st, cause.code, "%s, and HF_HUB_OFFLINE forbids asking the hub", cause.text);
}

sl_code sl_hub_fetch(const char *model, bool refresh, bool progress, char **out_folder,
                     sl_status *st) {
    fetch f = {.progress = progress};
    if (complete_snapshot(&f, model, refresh, st) != SL_OK) return sl_context(st, "hf:%s", model);
    *out_folder = sl_strdup(sl_hub_cache_snapshot(&f.cache).text);
    return *out_folder ? SL_OK : sl_no_memory(st);
}
