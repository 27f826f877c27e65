/* A pipeline file, through loading and planning, and written out again. After a zero byte comes
 * `part.yaml`, which it may inline. It may name the fixtures too.
 *
 * The linker sends the product's calls of four functions here (--wrap), so that however a file
 * spells it, it reaches no path outside the scratch folder, no plugin, no hub and no accelerator.
 */
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "api/target.h"
#include "devices/devices.h"
#include "io/config/loader.h"
#include "io/hub/hub.h"
#include "nodes/plugin/plugin.h"
#include "tests/fuzz/fuzz.h"

#define WRAP(name)                                                                                 \
    __typeof__(name) fenced_##name __asm__("__wrap_" #name), real_##name __asm__("__real_" #name)

WRAP(sl_read_path);
WRAP(sl_plugin_load);
WRAP(sl_hub_fetch);
WRAP(sl_device_find);

static const char path[] = "./pipeline.yaml"; /* with a folder, so that "-" names a file */
static char scratch[PATH_MAX];

static bool is_inside(const char *text) {
    size_t size = strlen(scratch);
    if (strstr(text, "..")) return false;
    return *text != '/' || (strncmp(text, scratch, size) == 0 && text[size] == '/');
}

const char *fenced_sl_read_path(sl_loader *loader, sl_yaml *value) {
    const char *found = real_sl_read_path(loader, value);
    if (!found || is_inside(found)) return found;
    value->path = NULL;
    sl_loader_expected(loader, value, "a path inside the scratch folder");
    return NULL;
}

sl_code fenced_sl_plugin_load(sl_graph *graph, const char *file, const sl_op *const **out_ops,
                              sl_status *st) {
    (void)graph, (void)file, (void)out_ops;
    return sl_fail(st, SL_UNSUPPORTED, "no plugins here");
}

sl_code fenced_sl_hub_fetch(const char *model, bool refresh, bool progress, char **out_folder,
                            sl_status *st) {
    (void)model, (void)refresh, (void)progress, (void)out_folder;
    return sl_fail(st, SL_UNSUPPORTED, "no hub here");
}

sl_code fenced_sl_device_find(const char *name, const sl_device **out_device, sl_status *st) {
    if (strcmp(name, "cpu") == 0) return real_sl_device_find(name, out_device, st);
    return sl_fail(st, SL_UNSUPPORTED, "no accelerators here");
}

static bool loads(const char *text) {
    SL_FUZZ_WRITE(path, {text, strlen(text)});
    sl_plan *plan = sl_fuzz_plan(path);
    sl_plan_release(plan);
    return plan != NULL;
}

/* A link without --wrap fails. This shows that paths do come through the fence. */
static void check_fence(void) {
#define READING(folder)                                                                            \
    "{version: 1, inputs: {x: {dtype: int64, shape: [rows]}}, outputs: {y: y},"                    \
    " nodes: {y: {op: lookup_table, inputs: [w, x]}},"                                             \
    " constants: {w: {file: '" folder "weights.npy'}}}"
    SL_REQUIRE(loads(READING("")) && !loads(READING(SL_FUZZ_FOLDER "/fixtures/")));
}

/* What is written for a good file is good too. */
static void check_written(void) {
    sl_problems problems = {0};
    FILE *out = fopen("written.yaml", "we");
    SL_REQUIRE(out);
    SL_REQUIRE(sl_target_write_yaml(path, &(sl_target_settings){0}, out, &problems) == SL_OK);
    fclose(out);
    sl_plan *plan = sl_fuzz_plan("./written.yaml");
    SL_REQUIRE(plan);
    sl_plan_release(plan);
}

void sl_fuzz_prepare(void) {
    SL_REQUIRE(getcwd(scratch, sizeof scratch));
    SL_REQUIRE(clearenv() == 0 && setenv("WIDTH", "4", 1) == 0);
    sl_fuzz_copy_fixtures();
    check_fence();
}

void sl_fuzz_one(sl_string input) {
    SL_FUZZ_WRITE(path, sl_fuzz_until(&input, 0));
    SL_FUZZ_WRITE("part.yaml", input);
    sl_plan *plan = sl_fuzz_plan(path);
    if (plan) check_written();
    sl_plan_release(plan);
}
