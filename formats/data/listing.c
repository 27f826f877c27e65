#include "formats/data/listing.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "engine/alloc.h"

/* A folder with more entries is read several times, for the next so many names each time. One such
 * pass over a million entries costs less than opening this many files. */
enum { BATCH_NAMES = 1 << 16 };

typedef struct {
    char *name;
    bool is_folder;
} entry;

typedef struct sl_listing_level {
    size_t path_bytes;       /* of the folder, with its slash */
    SL_ARRAY(entry) entries; /* sorted */
    size_t next;
    bool more; /* there are entries after these */
} level;

typedef sl_code visitor(sl_listing *listing, const char *name, bool is_folder, void *context,
                        sl_status *st);

static sl_code cannot_list(const sl_listing *listing, int error, sl_status *st) {
    return sl_fail(st, SL_INVALID_INPUT, "cannot list %.300s: %s", listing->path, strerror(error));
}

static sl_code set_path(sl_listing *listing, size_t at, const char *name, bool is_folder,
                        sl_status *st) {
    size_t size = strlen(name);
    if (at + size + 2 > sizeof listing->path) return cannot_list(listing, ENAMETOOLONG, st);
    char *end = stpcpy(listing->path + at, name);
    if (is_folder && size > 0 && end[-1] != '/') memcpy(end, "/", 2);
    return SL_OK;
}

static bool names_folder(DIR *folder, const struct dirent *found) {
    struct stat file;
    if (found->d_type != DT_UNKNOWN) return found->d_type == DT_DIR;
    return fstatat(dirfd(folder), found->d_name, &file, AT_SYMLINK_NOFOLLOW) == 0 &&
           S_ISDIR(file.st_mode);
}

/* Of the folder that `path` names. */
static sl_code visit_entries(sl_listing *listing, visitor *visit, void *context, sl_status *st) {
    DIR *folder = opendir(listing->path);
    if (!folder) return cannot_list(listing, errno, st);
    sl_code code = SL_OK;
    while (code == SL_OK) {
        errno = 0;
        const struct dirent *found = readdir(folder);
        if (!found && errno) code = cannot_list(listing, errno, st);
        if (!found) break;
        if (found->d_name[0] != '.')
            code = visit(listing, found->d_name, names_folder(folder, found), context, st);
    }
    closedir(folder);
    return code;
}

static sl_code count(sl_listing *listing, const char *name, bool is_folder, void *counts,
                     sl_status *st) {
    if (!is_folder) {
        ((int64_t *)counts)[listing->wants(name)]++;
        return SL_OK;
    }
    size_t at = strlen(listing->path);
    SL_TRY(set_path(listing, at, name, true, st));
    SL_TRY(visit_entries(listing, count, counts, st));
    listing->path[at] = 0;
    return SL_OK;
}

static int by_name(const void *a, const void *b) {
    return strcmp(((const entry *)a)->name, ((const entry *)b)->name);
}

static void shorten(level *l, size_t kept) {
    while (l->entries.count > kept) sl_free(l->entries.items[--l->entries.count].name);
}

static void keep_first(level *l, size_t names) {
    if (l->entries.count > 0) qsort(l->entries.items, l->entries.count, sizeof(entry), by_name);
    l->more |= l->entries.count > names;
    shorten(l, names);
}

/* Gathers the first names after `after`. */
static sl_code gather(sl_listing *listing, const char *name, bool is_folder, void *after,
                      sl_status *st) {
    level *l = &listing->levels.items[listing->levels.count - 1];
    size_t names = listing->batch_names;
    if (strcmp(name, after) <= 0 || (!is_folder && !listing->wants(name))) return SL_OK;
    if (l->more && strcmp(name, l->entries.items[names - 1].name) > 0) return SL_OK;
    char *copy = sl_strdup(name);
    if (!copy || !sl_array_push(&l->entries, (entry){copy, is_folder})) {
        sl_free(copy);
        return sl_no_memory(st);
    }
    if (l->entries.count > names + names / 4) keep_first(l, names);
    return SL_OK;
}

static sl_code refill(sl_listing *listing, level *l, sl_status *st) {
    char after[PATH_MAX] = "";
    if (l->entries.count > 0) stpcpy(after, l->entries.items[l->entries.count - 1].name);
    shorten(l, 0);
    l->next = 0;
    l->more = false;
    listing->path[l->path_bytes] = 0;
    SL_TRY(visit_entries(listing, gather, after, st));
    keep_first(l, listing->batch_names);
    return SL_OK;
}

static sl_code descend(sl_listing *listing, sl_status *st) {
    level below = {strlen(listing->path), .more = true};
    return sl_array_push(&listing->levels, below) ? SL_OK : sl_no_memory(st);
}

static void ascend(sl_listing *listing) {
    level *l = &listing->levels.items[--listing->levels.count];
    shorten(l, 0);
    sl_free(l->entries.items);
}

sl_code sl_listing_open(sl_listing *listing, const char *folder, sl_listing_filter *wants,
                        int64_t *out_wanted, int64_t *out_others, sl_status *st) {
    int64_t counts[2] = {0};
    *listing = (sl_listing){wants, .batch_names = BATCH_NAMES};
    SL_TRY(set_path(listing, 0, folder, true, st));
    listing->root_bytes = strlen(listing->path);
    SL_TRY(visit_entries(listing, count, counts, st));
    *out_wanted = counts[true];
    *out_others = counts[false];
    return descend(listing, st);
}

sl_code sl_listing_next(sl_listing *listing, bool *out_found, sl_status *st) {
    *out_found = false;
    while (listing->levels.count > 0 && !*out_found) {
        level *l = &listing->levels.items[listing->levels.count - 1];
        if (l->next < l->entries.count) {
            const entry *next = &l->entries.items[l->next++];
            SL_TRY(set_path(listing, l->path_bytes, next->name, next->is_folder, st));
            *out_found = !next->is_folder;
            if (next->is_folder) SL_TRY(descend(listing, st));
        } else if (l->more) {
            SL_TRY(refill(listing, l, st));
        } else {
            ascend(listing);
        }
    }
    return SL_OK;
}

void sl_listing_close(sl_listing *listing) {
    while (listing->levels.count > 0) ascend(listing);
    sl_free(listing->levels.items);
    listing->levels.items = NULL;
}
