#include "io/endpoints/check.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "engine/alloc.h"
#include "formats/loaded.h"
#include "io/endpoints/intake.h"
#include "io/endpoints/outlet.h"
#include "io/files/pump.h"
#include "io/nats/declared.h"

/* A file that some source or sink uses. One that does not exist yet is known by its folder. */
typedef struct {
    const sl_endpoint *user;
    bool writes, standard;
    struct stat file;
    const char *new_name; /* empty if it exists */
} claim;

typedef SL_ARRAY(claim) claims;

static bool collide(const claim *a, const claim *b) {
    if (a->standard && b->standard && a->writes == b->writes) return true;
    if (a->file.st_dev != b->file.st_dev || a->file.st_ino != b->file.st_ino ||
        strcmp(a->new_name, b->new_name) != 0)
        return false;
    /* A terminal or a socket is read and written at once, and /dev/null takes anything. */
    if (S_ISCHR(a->file.st_mode) || S_ISSOCK(a->file.st_mode)) return false;
    return a->writes || b->writes || S_ISFIFO(a->file.st_mode);
}

static sl_code stake(claims *all, const claim *mine, const char *name, sl_status *st) {
    SL_EACH (other, *all) {
        if (collide(other, mine))
            return sl_fail(st, SL_INVALID_INPUT, "%s '%s' %s %s already",
                           other->writes ? "sink" : "source", other->user->name,
                           other->writes ? "writes" : "reads", name);
    }
    return sl_array_push(all, *mine) ? SL_OK : sl_no_memory(st);
}

static sl_code check_reading(sl_intake *intake, claims *all, sl_status *st) {
    bool waits = false;
    SL_EACH (source, intake->inputs.sources) {
        const char *name = source->name;
        claim mine = {intake->declared, .standard = strcmp(*source->paths.items, "-") == 0,
                      .new_name = ""};
        if ((mine.standard ? fstat(STDIN_FILENO, &mine.file) : stat(name, &mine.file)) != 0)
            return sl_fail(st, SL_INVALID_INPUT, "%s: %s", name, strerror(errno));
        SL_TRY(stake(all, &mine, name, st));
        waits |= mine.standard || !(S_ISREG(mine.file.st_mode) || S_ISDIR(mine.file.st_mode));
    }
    if (waits) return SL_OK;
    SL_TRY(sl_intake_open(intake, 0, st));
    return sl_inputs_read_headers(&intake->inputs, st);
}

/* False with errno set. */
static bool find_writable(const char *path, claim *mine) {
    if (stat(path, &mine->file) == 0) {
        errno = EISDIR;
        return !S_ISDIR(mine->file.st_mode) && access(path, W_OK) == 0;
    }
    if (errno != ENOENT) return false;
    char copy[PATH_MAX];
    snprintf(copy, sizeof copy, "%s", path);
    const char *folder = dirname(copy), *slash = strrchr(path, '/');
    mine->new_name = slash ? slash + 1 : path;
    return stat(folder, &mine->file) == 0 && access(folder, W_OK) == 0;
}

static sl_code spare_others(const claims *all, const claim *mine, const char *name, sl_status *st) {
    SL_EACH (other, *all) {
        if (!other->writes && !mine->standard && sl_path_lies_in(name, &other->file))
            return sl_fail(st, SL_INVALID_INPUT, "%s is in the folder that source '%s' reads", name,
                           other->user->name);
    }
    bool loaded;
    SL_TRY(sl_loaded_has(&mine->file, &loaded, st));
    if (!loaded) return SL_OK;
    return sl_fail(st, SL_INVALID_INPUT, "%s is part of the pipeline and would be overwritten",
                   name);
}

static sl_code check_writing(const sl_outlet *outlet, claims *all, sl_status *st) {
    claim mine = {outlet->declared, true, strcmp(outlet->path, "-") == 0, .new_name = ""};
    const char *name = outlet->output.path;
    if (mine.standard ? fstat(STDOUT_FILENO, &mine.file) != 0 : !find_writable(name, &mine))
        return sl_fail(st, SL_INVALID_INPUT, "cannot write %s: %s", name, strerror(errno));
    SL_TRY(stake(all, &mine, name, st));
    return *mine.new_name || !S_ISREG(mine.file.st_mode) ? SL_OK
                                                         : spare_others(all, &mine, name, st);
}

static void check_graph(const sl_graph *graph, claims *all, sl_problems *problems) {
    sl_status st;
    sl_input_type *types = sl_input_types(graph);
    SL_EACH (source, graph->sources) {
        sl_intake intake = {0};
        sl_code code = types ? sl_intake_init(&intake, source, types, graph->inputs.count, &st)
                             : sl_no_memory(&st);
        if (code != SL_OK || check_reading(&intake, all, &st) != SL_OK)
            sl_problem(problems, source->place, "source '%s': %s", source->name, st.text);
        sl_intake_deinit(&intake);
    }
    sl_free(types);
    SL_EACH (sink, graph->sinks) {
        sl_outlet outlet;
        if (sl_outlet_init(&outlet, sink, graph, &st) != SL_OK ||
            check_writing(&outlet, all, &st) != SL_OK)
            sl_problem(problems, sink->place, "sink '%s': %s", sink->name, st.text);
        sl_outlet_deinit(&outlet);
    }
}

void sl_endpoints_check(sl_plan *const plans[], size_t count, sl_problems *problems) {
    claims all = {0};
    for (size_t i = 0; i < count; i++) {
        if (sl_graph_takes_jobs(plans[i]->graph))
            sl_jobs_check(plans[i]->graph, problems);
        else
            check_graph(plans[i]->graph, &all, problems);
    }
    sl_free(all.items);
}

/* The same name, type and fixed sizes. */
static bool is_alike(const sl_graph *graph, const sl_terminal *a, const sl_graph *other,
                     const sl_terminal *b) {
    const sl_tensor *x = &a->value->tensor, *y = &b->value->tensor;
    bool alike = strcmp(a->name, b->name) == 0 && x->dtype == y->dtype && x->rank == y->rank &&
                 a->optional == b->optional && a->pcm == b->pcm && a->sample_rate == b->sample_rate;
    for (int axis = 0; alike && axis < x->rank; axis++)
        alike = sl_dim_known(graph->symbols, x->shape[axis])
                    ? x->shape[axis] == y->shape[axis]
                    : !sl_dim_known(other->symbols, y->shape[axis]);
    return alike;
}

static bool has_same_inputs(const sl_graph *now, const sl_graph *next) {
    bool same = now->inputs.count == next->inputs.count;
    for (size_t i = 0; same && i < now->inputs.count; i++)
        same = is_alike(now, &now->inputs.items[i], next, &next->inputs.items[i]);
    return same;
}

/* A format that checks its outputs, as CSV does, has fixed columns. */
static bool sink_goes_on(const sl_endpoint *sink, const sl_graph *now, const sl_graph *next) {
    sl_status st;
    sl_outlet outlet;
    bool fits = sl_outlet_init(&outlet, sink, now, &st) == SL_OK;
    SL_EACH (column, outlet.output.columns) {
        fits = fits && (!outlet.output.writer->check ||
                        is_alike(now, &now->outputs.items[column->index], next,
                                 &next->outputs.items[column->index]));
    }
    sl_outlet_deinit(&outlet);
    return fits;
}

static bool has_same_outputs(const sl_graph *now, const sl_graph *next) {
    sl_status st;
    sl_columns columns;
    bool same =
        sl_columns_init(&columns, now, NULL, 0, &st) == SL_OK && sl_columns_fit(&columns, next);
    sl_columns_deinit(&columns);
    SL_EACH (sink, now->sinks) same = same && sink_goes_on(sink, now, next);
    return same;
}

static const char *find_change(const sl_plan *current, const sl_plan *next) {
    const sl_graph *a = current->graph, *b = next->graph;
    if (!sl_endpoints_equal(&a->sources, &b->sources)) return "its sources";
    if (!sl_endpoints_equal(&a->sinks, &b->sinks)) return "its sinks";
    if (strcmp(a->name, b->name) != 0) return "its name";
    if (sl_graph_takes_jobs(a)) return NULL;
    if (!has_same_inputs(a, b)) return "its inputs";
    if (!has_same_outputs(a, b)) return "its outputs";
    if (sl_plan_takes_any_cut(current) != sl_plan_takes_any_cut(next))
        return "whether its rows depend on each other";
    return NULL;
}

sl_code sl_endpoints_check_reload(const sl_plan *current, const sl_plan *next, sl_status *st) {
    if (current->graph->sources.count == 0 && next->graph->sources.count == 0) return SL_OK;
    const char *change = find_change(current, next);
    if (!change) return SL_OK;
    return sl_fail(st, SL_INVALID_INPUT,
                   "pipeline '%s': with sources, it takes a restart to change %s",
                   next->graph->name, change);
}
