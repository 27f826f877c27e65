#include "io/endpoints/outlet.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "engine/alloc.h"
#include "io/endpoints/errand.h"
#include "io/endpoints/kind.h"

enum { READER_RETRY_MS = 20 };

static const sl_writer *choose_writer(const sl_outlet *outlet) {
    const char *format = sl_endpoint_get(outlet->declared, "format");
    sl_text extension = {""};
    if (format) sl_text_append(&extension, ".%s", format);
    const sl_writer *writer = sl_writer_by_extension(format ? extension.text : outlet->path);
    return writer ? writer : &sl_writer_jsonl;
}

sl_code sl_outlet_init(sl_outlet *outlet, const sl_endpoint *declared, const sl_graph *graph,
                       sl_status *st) {
    *outlet = (sl_outlet){.declared = declared};
    SL_TRY(sl_kind_of(declared, sl_sink_kinds)->aim(outlet, st));
    size_t *indices = sl_calloc(graph->outputs.count, sizeof *indices), count = 0;
    if (!indices) return sl_no_memory(st);
    bool chooses = sl_endpoint_get(declared, "outputs") != NULL;
    for (size_t i = 0; i < graph->outputs.count; i++)
        if (!chooses || sl_endpoint_has(declared, "outputs", graph->outputs.items[i].name))
            indices[count++] = i;
    outlet->takes_all = count == graph->outputs.count;
    const char *name = strcmp(outlet->path, "-") == 0 ? "standard output" : outlet->path;
    sl_code code =
        sl_output_init(&outlet->output, choose_writer(outlet), name, graph, indices, count, st);
    sl_free(indices);
    return code;
}

void sl_outlet_deinit(sl_outlet *outlet) { sl_output_close(&outlet->output); }

/* A process that was killed may have left half a line, which must not spoil the next one. */
static sl_code continue_file(sl_outlet *outlet, off_t bytes, sl_status *st) {
    char last = '\n';
    outlet->output.continues = true;
    int fd = open(outlet->path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) return SL_OK;
    sl_code code = sl_read_at(fd, outlet->path, &last, 1, bytes - 1, st);
    close(fd);
    return code != SL_OK || last == '\n' ? code
                                         : sl_draft_write(outlet->output.drafts, "\n", 1, st);
}

/* Leaves the draft without a descriptor while a named pipe has no reader. */
static sl_code try_open(sl_outlet *outlet, sl_status *st) {
    sl_draft *draft = outlet->output.drafts;
    int flags =
        O_WRONLY | O_CREAT | O_NONBLOCK | O_CLOEXEC | (outlet->appends ? O_APPEND : O_TRUNC);
    draft->fd = strcmp(outlet->path, "-") == 0 ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3)
                                               : open(outlet->path, flags, 0666);
    int error = errno;
    struct stat file;
    if (draft->fd < 0 && error == ENXIO && stat(outlet->path, &file) == 0 && S_ISFIFO(file.st_mode))
        return SL_OK;
    if (draft->fd < 0)
        return sl_fail(st, SL_INVALID_INPUT, "cannot write %s: %s", draft->name, strerror(error));
    bool regular = fstat(draft->fd, &file) == 0 && S_ISREG(file.st_mode);
    if (!regular) draft->stop_fd = outlet->stop_fd;
    return regular && outlet->appends && file.st_size > 0 ? continue_file(outlet, file.st_size, st)
                                                          : SL_OK;
}

sl_code sl_outlet_open(sl_outlet *outlet, int stop_fd, sl_status *st) {
    sl_output *output = &outlet->output;
    outlet->stop_fd = stop_fd;
    output->drafts[output->draft_count++] = (sl_draft){sl_strdup(output->path), -1};
    return output->drafts->name ? try_open(outlet, st) : sl_no_memory(st);
}

sl_code sl_outlet_write(sl_outlet *outlet, const sl_results *results, sl_status *st) {
    while (outlet->output.drafts->fd < 0) {
        if (sl_stopped_within(outlet->stop_fd, READER_RETRY_MS))
            return sl_fail(st, SL_UNAVAILABLE, "writing was stopped");
        SL_TRY(try_open(outlet, st));
    }
    return sl_output_write(&outlet->output, results, st);
}

sl_code sl_outlet_finish(sl_outlet *outlet, sl_status *st) {
    /* A pipe's reader may be waiting to hear that nothing comes. */
    if (outlet->output.drafts->fd < 0) return try_open(outlet, st);
    return sl_output_finish(&outlet->output, st);
}
