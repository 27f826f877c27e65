/* A model's config names one file hundreds of times, so the last one stays open. */
#include <string.h>

#include "engine/alloc.h"
#include "formats/json.h"
#include "io/config/loader.h"

/* A copy that lasts, or NULL if the file is known to be unreadable. */
static const char *keep_path(sl_loader *loader, const char *path) {
    if (sl_map_get(&loader->assembly->unreadable, path, strlen(path))) return NULL;
    const char *kept = sl_region_format(&loader->assembly->region, "%s", path);
    if (!kept) sl_loader_no_memory(loader);
    return kept;
}

static void give_up(sl_loader *loader, const char *path, sl_place place, const sl_status *st) {
    sl_loader_report(loader, place, "%s", st->text);
    /* Without memory it is only reported again. */
    sl_map_put(&loader->assembly->unreadable, path, strlen(path), loader->assembly);
}

const sl_safetensors *sl_loader_weights(sl_loader *loader, const char *path, sl_place place) {
    sl_safetensors *file = &loader->assembly->weights;
    if (file->header && strcmp(file->feed.name, path) == 0) return file;
    if (!(path = keep_path(loader, path))) return NULL;
    sl_safetensors_close(file);
    sl_status st;
    if (sl_safetensors_open(file, path, &st) == SL_OK) return file;
    give_up(loader, path, place, &st);
    return NULL;
}

const json_t *sl_loader_json(sl_loader *loader, const char *path, sl_place place) {
    sl_assembly *assembly = loader->assembly;
    if (assembly->json && strcmp(assembly->json_path, path) == 0) return assembly->json;
    if (!(path = keep_path(loader, path))) return NULL;
    json_decref(assembly->json);
    assembly->json_path = path;
    sl_status st;
    if (sl_json_read(path, &assembly->json, &st) != SL_OK) give_up(loader, path, place, &st);
    return assembly->json;
}

void sl_assembly_destroy(sl_assembly *assembly) {
    if (!assembly) return;
    sl_safetensors_close(&assembly->weights);
    json_decref(assembly->json);
    sl_map_deinit(&assembly->constants);
    sl_map_deinit(&assembly->plugins);
    sl_map_deinit(&assembly->unreadable);
    sl_map_deinit(&assembly->told);
    sl_region_deinit(&assembly->region);
    sl_free(assembly);
}
