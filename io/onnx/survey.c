/* What a model asks for, found before anything is built: operators, functions and memory. */
#include <stdio.h>
#include <string.h>
#include <uv.h>

#include "engine/alloc.h"
#include "formats/onnx/outline.h"
#include "io/onnx/model.h"
#include "io/onnx/step.h"

typedef struct {
    const char *name; /* with its domain */
    size_t uses;
} missing_operator;

typedef struct {
    sl_onnx *model;
    sl_status st;
    SL_ARRAY(missing_operator *) missing;
    sl_map missing_by_name;
    int branch_depth;   /* of the node at hand */
    bool surely_missed; /* one of the missing operators stands outside all branches */
    double weight_bytes;
} survey;

/* What a list of nodes adds up to once its calls are inlined. */
typedef struct {
    int64_t size;
    int depth;
} extent;

typedef struct {
    char text[3 * (SL_ONNX_MAX_NAME_BYTES + 1)];
    size_t size;
} key;

/* Joins the three with NULs, which no name contains. */
static void make_key(key *k, const char *domain, const char *name, const char *overload) {
    k->size = (size_t)snprintf(k->text, sizeof k->text, "%s%c%s%c%s",
                               sl_onnx_default_domain(domain) ? "" : domain, 0, sl_onnx_text(name),
                               0, sl_onnx_text(overload));
}

sl_onnx_function *sl_onnx_callee(const sl_onnx *model, const Onnx__NodeProto *node) {
    if (model->functions.count == 0) return NULL;
    key k;
    make_key(&k, node->domain, node->op_type, node->doc_string);
    return sl_map_get(&model->functions, k.text, k.size);
}

static sl_code index_function(survey *s, const Onnx__FunctionProto *proto) {
    sl_onnx *model = s->model;
    key k;
    make_key(&k, proto->domain, proto->name, proto->doc_string);
    if (sl_map_get(&model->functions, k.text, k.size))
        return sl_fail(&s->st, SL_INVALID_INPUT, "function '%s' is defined twice",
                       sl_onnx_text(proto->name));
    sl_onnx_function *function = sl_region_alloc(&model->file.region, 1, sizeof *function + k.size);
    if (!function) return sl_no_memory(&s->st);
    function->proto = proto;
    const void *kept = memcpy(function + 1, k.text, k.size);
    return sl_map_put(&model->functions, kept, k.size, function) ? SL_OK : sl_no_memory(&s->st);
}

static sl_code count_missing(survey *s, const Onnx__NodeProto *node) {
    key k;
    k.size = (size_t)snprintf(k.text, sizeof k.text, "%s (%s", sl_onnx_text(node->op_type),
                              sl_onnx_default_domain(node->domain) ? "ai.onnx" : node->domain);
    missing_operator *missing = sl_map_get(&s->missing_by_name, k.text, k.size);
    if (!missing) {
        sl_region *region = &s->model->file.region;
        missing = sl_region_alloc(region, 1, sizeof *missing);
        if (!missing || !(missing->name = sl_region_format(region, "%s", k.text)) ||
            !sl_map_put(&s->missing_by_name, missing->name, k.size, missing) ||
            !sl_array_push(&s->missing, missing))
            return sl_no_memory(&s->st);
    }
    missing->uses++;
    s->surely_missed |= s->branch_depth == 0;
    return SL_OK;
}

/* A tensor of a wrong type or shape is reported by whatever reads it. */
static void weigh(survey *s, const Onnx__TensorProto *proto) {
    sl_tensor type;
    sl_status unused;
    if (proto && sl_onnx_tensor_type(proto, &type, &unused) == SL_OK)
        s->weight_bytes += (double)sl_tensor_bytes(&type);
}

static sl_code prepare_function(survey *s, sl_onnx_function *function) {
    sl_onnx *model = s->model;
    const Onnx__FunctionProto *proto = function->proto;
    sl_onnx_body *body = &function->body;
    if (!sl_array_push(&model->called, function)) return sl_no_memory(&s->st);
    *body = (sl_onnx_body){proto->node, proto->n_node, &model->file.region};
    function->opset = model->opset;
    SL_TRY(sl_onnx_opset(proto->opset_import, proto->n_opset_import, &function->opset, &s->st));
    function->default_count = proto->base.n_unknown_fields;
    if (function->default_count + proto->n_attribute > SL_ONNX_MAX_ATTRIBUTES)
        return sl_fail(&s->st, SL_TOO_LARGE, "has more than %d attributes", SL_ONNX_MAX_ATTRIBUTES);
    SL_TRY(sl_onnx_function_defaults(&model->file, proto, &function->defaults, &s->st));
    for (size_t i = 0; i < function->default_count; i++) weigh(s, function->defaults[i]->t);
    for (size_t i = 0; i < proto->n_input; i++)
        SL_TRY(sl_onnx_body_define(body, proto->input[i], NULL, &s->st));
    SL_TRY(sl_onnx_body_sort(body, &s->st));
    for (size_t i = 0; i < proto->n_output; i++)
        if (!sl_onnx_body_find(body, proto->output[i]))
            return sl_fail(&s->st, SL_INVALID_INPUT, "nothing defines output '%s'",
                           proto->output[i]);
    return SL_OK;
}

static sl_code survey_nodes(survey *s, Onnx__NodeProto *const nodes[], size_t count, int level,
                            extent *total);

/* Surveys a function at its first call. `level` counts the calls and subgraphs around this one. */
static sl_code survey_call(survey *s, sl_onnx_function *function, int level, extent *total) {
    const Onnx__FunctionProto *proto = function->proto;
    const char *name = sl_onnx_text(proto->name);
    if (function->depth && !function->size)
        return sl_fail(&s->st, SL_INVALID_INPUT, "function '%s' calls itself", name);
    if (level + SL_MAX(function->depth, 1) > SL_ONNX_MAX_CALL_DEPTH)
        return sl_fail(&s->st, SL_TOO_LARGE, "functions are nested more than %d deep",
                       SL_ONNX_MAX_CALL_DEPTH);
    if (!function->depth) {
        function->depth = 1;
        extent own = {.size = (int64_t)(1 + proto->n_input + proto->n_output)};
        if (prepare_function(s, function)) return sl_context(&s->st, "function '%s'", name);
        SL_TRY(survey_nodes(s, proto->node, proto->n_node, level + 1, &own));
        function->size = own.size;
        function->depth = own.depth + 1;
    }
    total->size += function->size;
    total->depth = SL_MAX(total->depth, function->depth);
    return SL_OK;
}

static sl_code survey_subgraph(survey *s, const Onnx__GraphProto *graph, bool is_branch, int level,
                               extent *total) {
    total->size += (int64_t)(graph->n_initializer + graph->n_output);
    for (size_t i = 0; i < graph->n_initializer; i++) weigh(s, graph->initializer[i]);
    s->branch_depth += is_branch;
    sl_code code = survey_nodes(s, graph->node, graph->n_node, level + 1, total);
    s->branch_depth -= is_branch;
    return code;
}

static sl_code survey_node(survey *s, const Onnx__NodeProto *node, int level, extent *total) {
    if (node->n_attribute > SL_ONNX_MAX_ATTRIBUTES)
        return sl_fail(&s->st, SL_TOO_LARGE, "node '%s' has more than %d attributes",
                       sl_onnx_node_name(node), SL_ONNX_MAX_ATTRIBUTES);
    total->size += (int64_t)(1 + node->n_input + node->n_output + node->n_attribute);
    /* Each call of a function copies a node's name again, once more for each of its outputs. */
    total->size += (int64_t)((1 + node->n_output) * (strlen(sl_onnx_node_name(node)) / 64));
    sl_onnx_function *function = sl_onnx_callee(s->model, node);
    if (function)
        SL_TRY(survey_call(s, function, level, total));
    else if (!sl_onnx_supported(node))
        SL_TRY(count_missing(s, node));
    for (size_t i = 0; i < node->n_attribute; i++) {
        const Onnx__GraphProto *inner = node->attribute[i]->g;
        if (inner) SL_TRY(survey_subgraph(s, inner, sl_onnx_is_if(node), level, total));
        weigh(s, node->attribute[i]->t);
    }
    return SL_OK;
}

static sl_code survey_nodes(survey *s, Onnx__NodeProto *const nodes[], size_t count, int level,
                            extent *total) {
    for (size_t i = 0; i < count; i++) {
        SL_TRY(survey_node(s, nodes[i], level, total));
        if (total->size > SL_ONNX_MAX_SIZE)
            return sl_fail(&s->st, SL_TOO_LARGE,
                           "too large: more than %d nodes, operands, results and attributes",
                           SL_ONNX_MAX_SIZE);
    }
    return SL_OK;
}

/* The files' sizes are no bound: external tensors may overlap, and a file may be sparse. */
static sl_code check_memory(survey *s) {
    uint64_t memory = uv_get_total_memory(), limit = uv_get_constrained_memory();
    if (limit && limit < memory) memory = limit;
    if (memory == 0 || s->weight_bytes <= (double)memory) return SL_OK;
    return sl_fail(&s->st, SL_TOO_LARGE,
                   "too large: its weights take %s, and there is %s of memory",
                   sl_size_text((int64_t)SL_MIN(s->weight_bytes, 0x1p62)).text,
                   sl_size_text((int64_t)memory).text);
}

static sl_code survey_model(survey *s) {
    const Onnx__ModelProto *proto = s->model->file.model;
    for (size_t i = 0; i < proto->n_functions; i++) SL_TRY(index_function(s, proto->functions[i]));
    for (size_t i = 0; i < proto->graph->n_initializer; i++) weigh(s, proto->graph->initializer[i]);
    SL_TRY(survey_nodes(s, proto->graph->node, proto->graph->n_node, 0, &(extent){0}));
    return s->surely_missed ? SL_OK : check_memory(s);
}

/* The list may be longer than a status can hold. */
static sl_code report_missing(survey *s, sl_problems *problems) {
    size_t capacity = 1, size = 0;
    SL_EACH (missing, s->missing) capacity += strlen((*missing)->name) + 32;
    char *list = sl_alloc(capacity);
    if (!list) {
        sl_no_memory(&s->st);
        return sl_onnx_report(s->model, &s->st, problems);
    }
    SL_EACH (missing, s->missing)
        size +=
            (size_t)snprintf(list + size, capacity - size, "%s%s, %zu node%s)", size ? ", " : "",
                             (*missing)->name, (*missing)->uses, (*missing)->uses > 1 ? "s" : "");
    sl_onnx_problem(s->model, "unsupported operators: ", list, problems);
    sl_free(list);
    return SL_UNSUPPORTED;
}

sl_code sl_onnx_survey(sl_onnx *model, sl_problems *problems) {
    survey s = {.model = model};
    sl_code code = survey_model(&s);
    if (code != SL_OK)
        sl_onnx_report(model, &s.st, problems);
    else if (s.surely_missed)
        code = report_missing(&s, problems);
    sl_free(s.missing.items);
    sl_map_deinit(&s.missing_by_name);
    return code;
}
