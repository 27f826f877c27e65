/* A plugin is loaded from a copy in memory. The dynamic loader would answer a path that it knows
 * with the old code, and `cp` over a mapped file would crash the server. */
#include "nodes/plugin/plugin.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "engine/alloc.h"
#include "nodes/plugin/bridge.h"

typedef struct {
    sl_buffer count; /* of the graphs that hold it */
    int copy;
    const char *copy_path;
    void *library;
    sl_region region;
} plugin;

static void destroy(sl_buffer *count) {
    plugin *self = SL_CONTAINER_OF(count, plugin, count);
    void *stays = NULL;
    if (self->library) {
        dlclose(self->library);
        stays = dlopen(self->copy_path, RTLD_NOW | RTLD_NOLOAD);
    }
    /* Some C++ libraries are never unloaded, and no later copy may get the path of one. */
    if (stays)
        dlclose(stays);
    else if (self->copy >= 0)
        close(self->copy);
    sl_region_deinit(&self->region);
    sl_free(self);
}

static sl_code cannot(const char *verb, sl_status *st) {
    return sl_fail(st, SL_INVALID_INPUT, "cannot %s it: %s", verb, strerror(errno));
}

static sl_code copy_open_file(plugin *self, int file, const char *name, sl_status *st) {
    struct stat about;
    if (fstat(file, &about) != 0) return cannot("read", st);
    if (!S_ISREG(about.st_mode))
        return sl_fail(st, SL_INVALID_INPUT, "it is not a regular file; expected a shared library");
    sl_text label = {""};
    sl_text_append(&label, "%s", name);
    if ((self->copy = memfd_create(label.text, MFD_CLOEXEC)) < 0) return cannot("copy", st);
    for (ssize_t copied; (copied = sendfile(self->copy, file, NULL, 1 << 30)) != 0;)
        if (copied < 0) return cannot("copy", st);
    return SL_OK;
}

static sl_code copy_file(plugin *self, const char *path, sl_status *st) {
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* a FIFO must not block */
    if (file < 0) return cannot("open", st);
    sl_code code = copy_open_file(self, file, basename(path), st);
    close(file);
    return code;
}

/* The loader maps what the header promises, and dies on a file that is still being written. */
static sl_code check_whole(int copy, sl_status *st) {
    ElfW(Ehdr) header;
    if (pread(copy, &header, sizeof header, 0) != sizeof header ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return sl_fail(st, SL_INVALID_INPUT,
                       "it is not a shared library; build one with cc -shared -fPIC");
    if (header.e_ehsize == sizeof header &&
        header.e_shoff + (uint64_t)header.e_shnum * header.e_shentsize >
            (uint64_t)lseek(copy, 0, SEEK_END))
        return sl_fail(st, SL_INVALID_INPUT, "the file is cut short");
    return SL_OK;
}

static sl_code open_copy(plugin *self, sl_status *st) {
    char process[PATH_MAX]; /* by its number, since a debugger has another self */
    if (!realpath("/proc/self", process))
        return sl_fail(st, SL_IO, "plugins need /proc: %s", strerror(errno));
    self->copy_path = sl_region_format(&self->region, "%s/fd/%d", process, self->copy);
    if (!self->copy_path) return sl_no_memory(st);
    if ((self->library = dlopen(self->copy_path, RTLD_NOW | RTLD_LOCAL))) return SL_OK;
    const char *why = dlerror();
    size_t size = strlen(self->copy_path);
    if (strncmp(why, self->copy_path, size) == 0) why += size + strspn(why + size, ": ");
    return sl_fail(st, SL_INVALID_INPUT, "cannot load it: %s", why);
}

static sl_code enter(const plugin *self, const sluice_op_plugin **out_table, sl_status *st) {
    __typeof__(sluice_op_entry) *entry = dlsym(self->library, "sluice_op_entry");
    if (!entry)
        return sl_fail(st, SL_INVALID_INPUT,
                       "it has no function sluice_op_entry; list its operators with "
                       "SLUICE_OP_PLUGIN, from sluice_op.h");
    const sluice_op_plugin *table = *out_table = entry();
    if (!table) return sl_fail(st, SL_INVALID_INPUT, "its sluice_op_entry returned NULL");
    if (table->abi < 1 || table->abi > SLUICE_OP_ABI)
        return sl_fail(st, SL_INVALID_INPUT,
                       "it was built for version %u of sluice_op.h, and Sluice " SL_VERSION
                       " knows versions up to %d; rebuild it with this Sluice's header",
                       table->abi, SLUICE_OP_ABI);
    if (!table->ops || !table->ops[0]) return sl_fail(st, SL_INVALID_INPUT, "it has no operators");
    return SL_OK;
}

static sl_code load(plugin *self, const char *path, const sl_op *const **out_ops, sl_status *st) {
    const sluice_op_plugin *table;
    SL_TRY(copy_file(self, path, st));
    SL_TRY(check_whole(self->copy, st));
    SL_TRY(open_copy(self, st));
    SL_TRY(enter(self, &table, st));
    size_t count = 0;
    while (table->ops[count]) count++;
    const sl_op **ops = sl_region_alloc(&self->region, count + 1, sizeof(void *));
    if (!ops) return sl_no_memory(st);
    for (size_t i = 0; i < count; i++) {
        const char *name = table->ops[i]->name;
        if (sl_plugin_translate(table->ops[i], &self->region, &ops[i], st) != SL_OK)
            return name ? sl_context(st, "operator '%.80s'", name)
                        : sl_context(st, "operator %zu", i + 1);
    }
    *out_ops = ops;
    return SL_OK;
}

sl_code sl_plugin_load(sl_graph *graph, const char *path, const sl_op *const **out_ops,
                       sl_status *st) {
    plugin *self = sl_alloc(sizeof *self);
    if (!self) return sl_no_memory(st);
    *self = (plugin){{.references = 1, .destroy = destroy}, .copy = -1};
    sl_code code = load(self, path, out_ops, st);
    /* Clones share a constant's buffer, and pruning passes over one that has no data. */
    if (code == SL_OK && !sl_graph_constant(graph, path, &(sl_tensor){.buffer = &self->count}))
        code = sl_no_memory(st);
    sl_buffer_release(&self->count);
    return code;
}
