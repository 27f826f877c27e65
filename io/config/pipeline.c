/* The `pipeline` operator: another file's nodes in the place of one, once or several times over. */
#include "io/config/pipeline.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <uv.h>

#include "engine/alloc.h"
#include "io/builtin/files.h"

enum { MAX_DEPTH = 16, MAX_ROUNDS = 4096, MAX_COST = 1 << 20, FILE_COST = 16, BYTES_PER_COST = 64 };
enum { PATH, PARAMETERS, REPEAT };

const sl_attribute sl_pipeline_attributes[] = {
    [PATH] = {"path", SL_ATTR_PATH, "A pipeline file, or builtin:NAME.", .required = true},
    [PARAMETERS] = {"parameters", SL_ATTR_MAP, "Values for the file's parameters."},
    [REPEAT] = {"repeat",
                SL_ATTR_INTEGER,
                "How many rounds; each output feeds the next round's input of its name.",
                {.integer = 1}},
    {0},
};

static bool same_file(const char *a, const char *b) {
    struct stat first, second;
    return strcmp(a, b) == 0 || (stat(a, &first) == 0 && stat(b, &second) == 0 &&
                                 first.st_dev == second.st_dev && first.st_ino == second.st_ino);
}

static bool check_path(sl_loader *loader, const char *path, sl_place place) {
    struct stat about = {.st_mode = S_IFREG};
    if (!sl_is_builtin(path) && stat(path, &about) != 0)
        return sl_loader_fail(loader, place, "cannot open %s: %s", path, strerror(errno));
    if (!S_ISREG(about.st_mode))
        return sl_loader_fail(loader, place, "%s is not a regular file; expected a pipeline file",
                              path);
    int depth = 0;
    for (const sl_loader *at = loader; at; at = at->inlined ? at->inlined->outer : NULL, depth++)
        if (same_file(at->path, path))
            return sl_loader_fail(loader, place, "%s would be inlined into itself", path);
    return depth <= MAX_DEPTH ||
           sl_loader_fail(loader, place, "files may be inlined %d deep", MAX_DEPTH);
}

/* Grows with the time and memory that loading and planning take, weights apart. */
static size_t cost_so_far(const sl_loader *loader) {
    return loader->assembly->cost + loader->graph->values.count;
}

static bool can_afford(sl_loader *loader, size_t more, sl_place place) {
    if (loader->assembly->exhausted) return false;
    loader->assembly->exhausted = cost_so_far(loader) + more > MAX_COST;
    return !loader->assembly->exhausted ||
           sl_loader_fail(loader, place,
                          "with every inlined file and round written out, the pipeline would hold "
                          "more than %d keys and values",
                          MAX_COST);
}

bool sl_inner_open(sl_inner *inner, const char *path, const char *group_prefix) {
    sl_loader *outer = inner->use.outer;
    inner->loader = (sl_loader){outer->settings, &inner->problems, path,        outer->graph,
                                outer->assembly, &inner->use,      group_prefix};
    bool read = sl_loader_read(&inner->loader);
    const sl_yaml_scope *size = &inner->loader.scope;
    outer->assembly->cost += FILE_COST + size->values + size->bytes / BYTES_PER_COST;
    return read;
}

/* A file that many nodes inline has the same problem in each. */
static bool is_news(sl_assembly *assembly, const char *line) {
    if (sl_map_get(&assembly->told, line, strlen(line))) return false;
    char *kept = sl_region_format(&assembly->region, "%s", line);
    /* Without memory it is only told again. */
    if (kept) sl_map_put(&assembly->told, kept, strlen(kept), kept);
    return true;
}

void sl_inner_close(sl_inner *inner, const char *whence) {
    const sl_loader *outer = inner->use.outer;
    SL_EACH (line, inner->problems.lines) {
        if (is_news(outer->assembly, *line))
            sl_problem(outer->problems, (sl_place){0}, "%s%s", *line, whence);
    }
    outer->problems->count += inner->problems.count - inner->problems.lines.count;
    sl_problems_deinit(&inner->problems);
    sl_loader_deinit(&inner->loader);
}

typedef struct {
    sl_loader *loader;
    sl_node_draft *draft;
    int64_t rounds;
    sl_port *ports; /* the file's inputs, once they are known */
    sl_map inputs;
    bool fed; /* all of them could be read */
} repetition;

static bool is_optional(const sl_yaml *input) {
    const sl_yaml *flag = sl_yaml_find(input, "optional");
    bool optional;
    return flag && flag->kind == SL_YAML_SCALAR && sl_parse_bool(flag->text, &optional) && optional;
}

static bool feed(repetition *r, const char *name, sl_value *value) {
    return sl_map_put(&r->inputs, name, strlen(name), value) || sl_loader_no_memory(r->loader);
}

static void read_inputs(repetition *r, const sl_yaml *declared) {
    if (!declared || declared->kind != SL_YAML_MAP || declared->count == 0) return;
    sl_port *ports = sl_loader_alloc(r->loader, declared->count + 1, sizeof *ports);
    for (size_t i = 0; ports && i < declared->count; i++) {
        ports[i].name = sl_region_format(&r->loader->region, "%s", declared->items[i].key);
        ports[i].flags = is_optional(&declared->items[i]) ? SL_PORT_OPTIONAL : 0;
        if (!ports[i].name && !sl_loader_no_memory(r->loader)) return;
    }
    r->ports = ports;
    sl_value **values = ports ? sl_read_operands(r->loader, r->draft, ports, &(int){0}) : NULL;
    r->fed = values != NULL;
    for (size_t i = 0; r->fed && i < declared->count; i++)
        r->fed = !values[i] || feed(r, ports[i].name, values[i]);
}

/* False if there can be no next round. */
static bool carry(repetition *r, const sl_definition *results) {
    bool whole = r->fed && results->outputs, carried = false;
    for (size_t i = 0; whole && i < results->output_count; i++) {
        const sl_terminal *result = &results->outputs[i];
        whole = result->value != NULL;
        for (const sl_port *port = r->ports; whole && port->name; port++) {
            if (strcmp(port->name, result->name) != 0) continue;
            carried = true;
            whole = feed(r, port->name, result->value);
        }
    }
    if (!whole || carried) return whole;
    return sl_loader_fail(r->loader, r->draft->attributes[REPEAT]->place,
                          "'repeat' feeds each output to the input of its name, but %s has no "
                          "output that is named as an input",
                          r->draft->attr[PATH].text);
}

static void publish(repetition *r, const sl_definition *results, bool sound) {
    sl_definition *node = r->draft->definition;
    if (!results->outputs || !sl_loader_allot(r->loader, node, results->output_count)) return;
    for (size_t i = 0; i < results->output_count; i++) {
        if (sound) node->outputs[i].value = results->outputs[i].value;
        sl_loader_name_port(r->loader, node, i, results->outputs[i].name);
    }
}

/* False if it was the last. */
static bool build_round(repetition *r, sl_inner *inner, bool last) {
    if (inner->use.round <= 0) {
        read_inputs(r, sl_yaml_find(inner->loader.root, "inputs"));
        if (!sl_check_arguments(&inner->loader)) return false;
    }
    inner->use.inputs = r->fed ? &r->inputs : NULL;
    sl_loader_build(&inner->loader);
    const bool sound = inner->problems.count == 0;
    if (sound && !last && carry(r, &inner->loader.results)) return true;
    publish(r, &inner->loader.results, sound && last);
    return false;
}

static bool inline_round(repetition *r, int64_t round) {
    const sl_node_draft *draft = r->draft;
    sl_loader *loader = r->loader;
    const bool repeats = draft->attr[REPEAT].given;
    const char *key = draft->definition->entry->key;
    sl_text number = {""}, in_round = {""};
    if (repeats) sl_text_append(&number, "%" PRId64 "/", round);
    if (repeats) sl_text_append(&in_round, ", index %" PRId64, round);
    char *prefix = sl_format("%s/%s", draft->name, number.text);
    char *group_prefix = sl_format("%s%s/", loader->group_prefix ? loader->group_prefix : "", key);
    char *whence = sl_format(" (inlined by node '%s' at %s:%d:%d%s)", key, draft->place.file,
                             draft->place.line, draft->place.column, in_round.text);
    bool goes_on = false;
    if ((prefix && group_prefix && whence) || sl_loader_no_memory(loader)) {
        sl_inner inner = {
            {loader, draft->attributes[PARAMETERS], repeats ? round : -1, prefix, draft->group}};
        goes_on = sl_inner_open(&inner, draft->attr[PATH].text, group_prefix) &&
                  build_round(r, &inner, round + 1 == r->rounds);
        sl_inner_close(&inner, whence);
    }
    sl_free(prefix);
    sl_free(group_prefix);
    sl_free(whence);
    return goes_on;
}

static bool weights_fit(const repetition *r, size_t first_value, int64_t rounds_left) {
    const sl_graph *graph = r->loader->graph;
    int64_t bytes = 0;
    for (size_t i = first_value; i < graph->values.count; i++) {
        const sl_value *value = graph->values.items[i];
        if (!value->producer && value->tensor.data) bytes += sl_tensor_bytes(&value->tensor);
    }
    bytes = sl_dim_mul(NULL, bytes, rounds_left);
    const uint64_t memory = uv_get_total_memory();
    return memory == 0 || (uint64_t)bytes <= memory ||
           sl_loader_fail(r->loader, r->draft->attributes[REPEAT]->place,
                          "the rounds' weights would take %s, but the machine has %s",
                          sl_size_text(bytes).text, sl_size_text((int64_t)memory).text);
}

/* Each round foretells the rest, so that too many are refused before the time is spent. The first
 * one also loads the weights that all share. */
static void inline_rounds(repetition *r) {
    for (int64_t round = 0;; round++) {
        const size_t cost = cost_so_far(r->loader), first_value = r->loader->graph->values.count;
        if (!inline_round(r, round)) return;
        const int64_t left = r->rounds - round - 1;
        if (!can_afford(r->loader, (cost_so_far(r->loader) - cost) * (size_t)left,
                        r->draft->attributes[REPEAT]->place) ||
            (round == 1 && !weights_fit(r, first_value, left)))
            return;
    }
}

void sl_build_pipeline(sl_loader *loader, sl_node_draft *draft) {
    repetition r = {loader, draft, 1};
    if (draft->attr[REPEAT].given)
        draft->sound &=
            sl_read_integer(loader, draft->attributes[REPEAT], 1, MAX_ROUNDS, &r.rounds);
    if (draft->sound &&
        check_path(loader, draft->attr[PATH].text, draft->attributes[PATH]->place) &&
        can_afford(loader, 0, draft->place))
        inline_rounds(&r);
    if (!r.ports) sl_check_references(loader, draft->operands);
    sl_map_deinit(&r.inputs);
}
