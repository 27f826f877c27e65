/* From an ONNX graph to a compiled model, and the folder in which OpenVINO keeps those. */
#include <fcntl.h>
#include <glob.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "devices/openvino/device.h"
#include "engine/alloc.h"

enum { MOST_PROPERTIES = 7 };
static const int64_t most_cached_bytes = INT64_C(4) << 30;

/* Removes the oldest file if all are too large together; false if nothing is left to do. */
static bool remove_oldest(const glob_t *files) {
    int64_t total = 0;
    const char *oldest = NULL;
    time_t oldest_time = 0;
    for (size_t i = 0; i < files->gl_pathc; i++) {
        struct stat facts;
        if (lstat(files->gl_pathv[i], &facts) != 0) continue;
        total += facts.st_size;
        if (oldest && facts.st_mtime >= oldest_time) continue;
        oldest = files->gl_pathv[i];
        oldest_time = facts.st_mtime;
    }
    return oldest && total > most_cached_bytes && unlink(oldest) == 0;
}

/* OpenVINO itself never removes anything. */
static void trim_cache(const char *folder) {
    char *pattern = sl_format("%s/*.blob", folder);
    glob_t files = {0};
    if (pattern && glob(pattern, GLOB_NOESCAPE, NULL, &files) == 0)
        while (remove_oldest(&files)) continue;
    globfree(&files);
    sl_free(pattern);
}

typedef struct {
    const char *texts[2 * MOST_PROPERTIES];
    size_t count;
} properties;

static void set(properties *p, const char *key, const char *value) {
    p->texts[p->count++] = key;
    p->texts[p->count++] = value;
}

static sl_code compile(const sl_ov_device *device, const ov_model *model, int cores, int streams,
                       ov_compiled **out_compiled, sl_status *st) {
    properties p = {0};
    sl_text threads = {""}, lanes = {""};
    sl_text_append(&threads, "%d", cores);
    sl_text_append(&lanes, "%d", SL_MIN(streams, cores));
    set(&p, "PERFORMANCE_HINT", streams > 1 ? "THROUGHPUT" : "LATENCY");
    if (device->has_f32) set(&p, "INFERENCE_PRECISION_HINT", "f32");
    if (device->cache_folder) set(&p, "CACHE_DIR", device->cache_folder);
    if (device->info.hardware == SL_HARDWARE_CPU) {
        set(&p, "INFERENCE_NUM_THREADS", threads.text);
        set(&p, "NUM_STREAMS", lanes.text);
        set(&p, "ENABLE_CPU_PINNING", "NO"); /* it would choose among all of the process's cores */
        /* The code that it generates for whole subgraphs gets some choices wrong. */
        set(&p, "SNIPPETS_MODE", "DISABLE");
    }
    const char **t = p.texts;
    return SL_OV_CALL(st, core_compile_model, sl_ov.core, model, device->name, p.count,
                      out_compiled, t[0], t[1], t[2], t[3], t[4], t[5], t[6], t[7], t[8], t[9],
                      t[10], t[11], t[12], t[13]);
}

sl_code sl_ov_compile(const sl_ov_device *device, sl_draft *g, int cores, int streams,
                      ov_compiled **out_compiled, sl_tags *out_inputs, sl_status *st) {
    sl_string bytes;
    SL_TRY(sl_draft_pack(g, &bytes, out_inputs, st));
    ov_model *model = NULL;
    sl_code code = SL_OV_CALL(st, core_read_model_from_memory_buffer, sl_ov.core, bytes.data,
                              bytes.size, NULL, &model);
    sl_free((void *)bytes.data);
    SL_TRY(code);
    code = compile(device, model, cores, streams, out_compiled, st);
    sl_ov.model_free(model);
    if (device->cache_folder) trim_cache(device->cache_folder);
    return code;
}
