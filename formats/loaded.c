/* Names are kept rather than inodes, which a file system hands out again when files are replaced.
 */
#include "formats/loaded.h"

#include <pthread.h>
#include <string.h>

#include "engine/alloc.h"
#include "engine/array.h"
#include "engine/map.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct notes {
    bool wanted, incomplete;
    SL_ARRAY(char *) paths;
    sl_map known;
} notes;

void sl_loaded_begin(void) {
    pthread_mutex_lock(&lock);
    notes.wanted = true;
    pthread_mutex_unlock(&lock);
}

void sl_loaded_end(void) {
    pthread_mutex_lock(&lock);
    SL_EACH (path, notes.paths) sl_free(*path);
    sl_free(notes.paths.items);
    sl_map_deinit(&notes.known);
    notes = (struct notes){0};
    pthread_mutex_unlock(&lock);
}

static bool add(const char *path) {
    char *copy = sl_strdup(path);
    if (copy && sl_array_push(&notes.paths, copy))
        return sl_map_put(&notes.known, copy, strlen(copy), copy);
    sl_free(copy);
    return false;
}

void sl_loaded_note(const char *path) {
    pthread_mutex_lock(&lock);
    if (notes.wanted && !sl_map_get(&notes.known, path, strlen(path)))
        notes.incomplete |= !add(path);
    pthread_mutex_unlock(&lock);
}

sl_code sl_loaded_has(const struct stat *file, bool *out_found, sl_status *st) {
    pthread_mutex_lock(&lock);
    bool incomplete = notes.incomplete;
    *out_found = false;
    SL_EACH (path, notes.paths) {
        struct stat other;
        *out_found |= stat(*path, &other) == 0 && sl_same_file(file, &other);
    }
    pthread_mutex_unlock(&lock);
    return incomplete ? sl_no_memory(st) : SL_OK;
}
