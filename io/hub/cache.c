#include "io/hub/cache.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>
#include <uv.h>

#include "engine/log.h"

enum { MAX_ROOT_BYTES = SL_HUB_PATH_BYTES / 2 };

sl_hub_path sl_hub_path_of(const char *format, ...) {
    sl_hub_path path;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(path.text, sizeof path.text, format, arguments);
    va_end(arguments);
    return path;
}

bool sl_hub_name_safe(const char *name) {
    if (strlen(name) >= SL_HUB_NAME_BYTES) return false;
    for (const char *c = name; *c; c++)
        if (iscntrl((unsigned char)*c)) return false;
    for (const char *part = name;; part++) {
        size_t size = strcspn(part, "/");
        if (size <= 2 && strspn(part, ".") == size) return false;
        part += size;
        if (!*part) return true;
    }
}

bool sl_hub_is_hex(const char *text, size_t digits) {
    return strspn(text, "0123456789abcdef") == digits && !text[digits];
}

sl_code sl_hub_cannot_write(const char *path, sl_status *st) {
    return sl_fail(st, SL_IO, "cannot write to the cache (HF_HOME moves it): %s: %s",
                   strerror(errno), path);
}

bool sl_hub_read_word(const char *path, char *out_word, size_t size) {
    FILE *file = fopen(path, "re");
    if (!file) return false;
    size_t end = fread(out_word, 1, size, file), first = 0;
    fclose(file);
    if (end == size) return false;
    while (end > 0 && isspace((unsigned char)out_word[end - 1])) end--;
    while (first < end && isspace((unsigned char)out_word[first])) first++;
    memmove(out_word, out_word + first, end - first);
    out_word[end - first] = 0;
    return true;
}

static const char *variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

/* Service files and containers leave a leading ~ as it is, and huggingface_hub expands it. */
static sl_code join_root(const char *root, const char *rest, sl_hub_path *out, sl_status *st) {
    char home[MAX_ROOT_BYTES] = "";
    size_t size = sizeof home;
    bool in_home = root[0] == '~' && (root[1] == '/' || !root[1]);
    if (in_home && uv_os_homedir(home, &size) != 0)
        return sl_fail(st, SL_INVALID_INPUT, "there is no home folder for the cache; set HF_HOME");
    *out = sl_hub_path_of("%s%s%s", home, root + in_home, rest);
    if (strlen(out->text) >= MAX_ROOT_BYTES)
        return sl_fail(st, SL_INVALID_INPUT, "the cache's path must be shorter than %d bytes",
                       MAX_ROOT_BYTES);
    return SL_OK;
}

sl_code sl_hub_home(sl_hub_path *out_home, sl_status *st) {
    const char *home = variable("HF_HOME"), *caches = variable("XDG_CACHE_HOME");
    if (home) return join_root(home, "", out_home, st);
    return join_root(caches ? caches : "~/.cache", "/huggingface", out_home, st);
}

sl_code sl_hub_cache_init(sl_hub_cache *cache, const char *org, const char *name, sl_status *st) {
    sl_hub_path home, root;
    const char *given = variable("HF_HUB_CACHE");
    if (!given) SL_TRY(sl_hub_home(&home, st));
    SL_TRY(join_root(given ? given : home.text, given ? "" : "/hub", &root, st));
    cache->folder = sl_hub_path_of("%s/models--%s--%s", root.text, org, name);
    cache->locks = sl_hub_path_of("%s/.locks/models--%s--%s", root.text, org, name);
    cache->commit[0] = 0;
    return SL_OK;
}

static sl_code make_parents(sl_hub_path path, sl_status *st) {
    for (char *slash = strchr(path.text + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = 0;
        if (mkdir(path.text, 0777) != 0 && errno != EEXIST)
            return sl_hub_cannot_write(path.text, st);
        *slash = '/';
    }
    return SL_OK;
}

static sl_code create(const sl_hub_path *path, int *out_descriptor, sl_status *st) {
    SL_TRY(make_parents(*path, st));
    *out_descriptor = open(path->text, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    return *out_descriptor < 0 ? sl_hub_cannot_write(path->text, st) : SL_OK;
}

static sl_code move_into_place(const char *from, const sl_hub_path *to, sl_status *st) {
    sl_code code = make_parents(*to, st);
    if (code == SL_OK && rename(from, to->text) != 0) code = sl_hub_cannot_write(to->text, st);
    if (code != SL_OK) unlink(from);
    return code;
}

static sl_hub_path ref_path(const sl_hub_cache *cache, const char *revision) {
    return sl_hub_path_of("%s/refs/%s", cache->folder.text, revision);
}

bool sl_hub_cache_resolve(sl_hub_cache *cache, const char *revision) {
    char stored[2 * SL_HUB_COMMIT_DIGITS];
    const char *commit = revision;
    if (!sl_hub_is_hex(revision, SL_HUB_COMMIT_DIGITS)) {
        if (!sl_hub_read_word(ref_path(cache, revision).text, stored, sizeof stored)) return false;
        commit = stored;
    }
    if (!sl_hub_is_hex(commit, SL_HUB_COMMIT_DIGITS)) return false;
    memcpy(cache->commit, commit, sizeof cache->commit);
    return true;
}

sl_code sl_hub_cache_remember(const sl_hub_cache *cache, const char *revision, sl_status *st) {
    if (strcmp(revision, cache->commit) == 0) return SL_OK;
    sl_hub_path ref = ref_path(cache, revision);
    sl_hub_path draft = sl_hub_path_of("%s/.ref-XXXXXX", cache->folder.text);
    int file = mkostemp(draft.text, O_CLOEXEC);
    if (file < 0) return sl_hub_cannot_write(draft.text, st);
    bool written = write(file, cache->commit, SL_HUB_COMMIT_DIGITS) == SL_HUB_COMMIT_DIGITS &&
                   fchmod(file, 0644) == 0;
    if (close(file) == 0 && written) return move_into_place(draft.text, &ref, st);
    sl_code code = sl_hub_cannot_write(ref.text, st);
    unlink(draft.text);
    return code;
}

sl_hub_path sl_hub_cache_snapshot(const sl_hub_cache *cache) {
    return sl_hub_path_of("%s/snapshots/%s", cache->folder.text, cache->commit);
}

sl_hub_path sl_hub_cache_file(const sl_hub_cache *cache, const char *file) {
    return sl_hub_path_of("%s/%s", sl_hub_cache_snapshot(cache).text, file);
}

static sl_hub_path absence_path(const sl_hub_cache *cache, const char *file) {
    return sl_hub_path_of("%s/.no_exist/%s/%s", cache->folder.text, cache->commit, file);
}

static bool is_file(sl_hub_path path) {
    struct stat status;
    return stat(path.text, &status) == 0 && S_ISREG(status.st_mode);
}

static bool tree_lacks(const sl_hub_cache *cache, const char *file) {
    sl_hub_path path = sl_hub_path_of("%s/trees/%s.json", cache->folder.text, cache->commit);
    json_t *tree = json_load_file(path.text, 0, NULL), *files = json_object_get(tree, "files");
    bool lacks = json_integer_value(json_object_get(tree, "format_version")) == 1 &&
                 json_is_object(files) && !json_object_get(files, file);
    json_decref(tree);
    return lacks;
}

sl_hub_presence sl_hub_cache_presence(const sl_hub_cache *cache, const char *file) {
    if (is_file(sl_hub_cache_file(cache, file))) return SL_HUB_PRESENT;
    if (is_file(absence_path(cache, file)) || tree_lacks(cache, file)) return SL_HUB_ABSENT;
    return SL_HUB_UNKNOWN;
}

sl_code sl_hub_cache_mark_absent(const sl_hub_cache *cache, const char *file, sl_status *st) {
    sl_hub_path path = absence_path(cache, file);
    if (is_file(path)) return SL_OK;
    int marker;
    SL_TRY(create(&path, &marker, st));
    close(marker);
    return SL_OK;
}

sl_hub_path sl_hub_cache_blob(const sl_hub_cache *cache, const char *etag) {
    return sl_hub_path_of("%s/blobs/%s", cache->folder.text, etag);
}

sl_code sl_hub_cache_lock(const sl_hub_cache *cache, const char *etag, int *out_lock,
                          sl_status *st) {
    SL_TRY(make_parents(sl_hub_cache_blob(cache, etag), st));
    sl_hub_path path = sl_hub_path_of("%s/%s.lock", cache->locks.text, etag);
    SL_TRY(create(&path, out_lock, st));
    if (flock(*out_lock, LOCK_EX | LOCK_NB) == 0) return SL_OK;
    if (errno == EWOULDBLOCK) sl_log(SL_LOG_INFO, "waiting for another download of the same file");
    if (flock(*out_lock, LOCK_EX) == 0) return SL_OK;
    sl_code code = sl_fail(st, SL_IO, "cannot lock the cache: %s: %s", strerror(errno), path.text);
    close(*out_lock);
    return code;
}

sl_code sl_hub_cache_link(const sl_hub_cache *cache, const char *file, const char *etag,
                          sl_status *st) {
    sl_hub_path target = sl_hub_path_of("../../blobs/%s", etag);
    for (const char *slash = strchr(file, '/'); slash; slash = strchr(slash + 1, '/'))
        target = sl_hub_path_of("../%s", target.text);
    sl_hub_path link = sl_hub_cache_file(cache, file);
    sl_hub_path draft = sl_hub_path_of("%s/.link-%s", cache->folder.text, etag);
    unlink(draft.text);
    if (symlink(target.text, draft.text) != 0) return sl_hub_cannot_write(link.text, st);
    return move_into_place(draft.text, &link, st);
}
