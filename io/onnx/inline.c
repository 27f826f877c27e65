/* Walks a model's nodes in order, through its functions and the branches that it may take, and
 * adds them to a graph. */
#include <string.h>

#include "engine/alloc.h"
#include "io/onnx/condition.h"
#include "io/onnx/model.h"

/* What a name stands for. A zeroed binding is an input left out, or an initializer not read yet. */
typedef struct {
    sl_value *value;
    bool broken;          /* by a problem that has been reported */
    const char *withheld; /* the operator of which it is an output that we do not give */
} binding;

/* The graph, one call of a function, or a branch within either. */
typedef struct scope {
    const sl_onnx_body *body;
    binding *bindings; /* by slot */
    const char *prefix;
    int64_t opset;
    const sl_onnx_function *function; /* NULL for the graph */
    const sl_onnx_step *call;         /* likewise */
    const struct scope *outer;        /* of a branch */
} scope;

typedef struct {
    sl_onnx *model;
    sl_onnx_level top; /* it holds all weights, which branches share */
    sl_problems *problems;
    sl_onnx_level *level; /* of the node at hand */
    int open_ifs;
    sl_code code; /* of the last problem */
} walk;

/* A problem leaves the rest of the walk worth doing, unless memory ran out. */
static bool goes_on(const walk *w) { return w->code != SL_NO_MEMORY; }

static void report(walk *w, const sl_status *st) {
    w->code = sl_onnx_report(w->model, st, w->problems);
}

static void report_no_memory(walk *w) {
    sl_status st;
    sl_no_memory(&st);
    report(w, &st);
}

/* A wrong node spoils only its branch, where a request may well take the other. */
static void report_step(walk *w, const sl_status *st) {
    if (!w->level->outer || st->code != SL_INVALID_INPUT)
        report(w, st);
    else if (w->level->problem.code == SL_OK)
        w->level->problem = *st;
}

static const char *prefixed(walk *w, const scope *s, const char *name) {
    if (!s->prefix) return name;
    return sl_region_format(&w->top.builder.region, "%s/%s", s->prefix, name + (name[0] == '/'));
}

static const scope *owner_of(const scope *s, const char *name) {
    while (s->outer && !sl_onnx_body_find(s->body, name)) s = s->outer;
    return s;
}

static binding *binding_of(const scope *s, const char *name) {
    s = owner_of(s, name);
    return &s->bindings[sl_onnx_body_find(s->body, name)->slot];
}

/* Weights are read when first needed, and only the graph keeps them. */
static sl_value *read_initializer(walk *w, const scope *s, const Onnx__TensorProto *proto) {
    sl_status st;
    sl_tensor tensor;
    sl_map *read = &w->top.builder.constants;
    sl_value *value = sl_map_get(read, proto, sizeof *proto);
    if (value) return value;
    if (sl_onnx_tensor_read(&w->model->file, proto, &tensor, &st) == SL_OK) {
        const char *name = prefixed(w, s, proto->name);
        value = name ? sl_graph_constant(w->top.builder.graph, name, &tensor) : NULL;
        sl_tensor_release(&tensor);
        if (value && sl_map_put(read, proto, sizeof *proto, value)) return value;
        sl_no_memory(&st);
    }
    sl_context(&st, "initializer '%s'", proto->name);
    report(w, &st);
    return NULL;
}

/* False if the name has no value because of a problem, which is reported once. */
static bool resolve(walk *w, const scope *s, const char *name, sl_value **out_value) {
    s = owner_of(s, name);
    const Onnx__TensorProto *initializer = sl_onnx_body_find(s->body, name)->initializer;
    binding *b = binding_of(s, name);
    if (!b->broken && !b->value && initializer) {
        b->value = read_initializer(w, s, initializer);
        b->broken = !b->value;
    }
    if (!b->broken && b->withheld) {
        sl_status st;
        sl_status_set(&st, SL_UNSUPPORTED, "value '%s' is an output of %s that is not supported",
                      name, b->withheld);
        report(w, &st);
        b->broken = true;
    }
    if (b->broken) return false;
    *out_value = b->value ? sl_onnx_level_bring(w->level, b->value) : NULL;
    if (*out_value || !b->value) return true;
    report_no_memory(w);
    return false;
}

static bool resolve_operands(walk *w, const scope *s, const Onnx__NodeProto *node,
                             sl_value *out_values[]) {
    /* What follows from an earlier problem is skipped without reading its weights. */
    for (size_t i = 0; i < node->n_input; i++)
        if (*node->input[i] && binding_of(s, node->input[i])->broken) return false;
    for (size_t i = 0; i < node->n_input; i++)
        if (*node->input[i] && !resolve(w, s, node->input[i], &out_values[i])) return false;
    return true;
}

static const Onnx__AttributeProto *default_of(const sl_onnx_function *function, const char *name) {
    for (size_t i = 0; i < function->default_count; i++)
        if (strcmp(sl_onnx_text(function->defaults[i]->name), name) == 0)
            return function->defaults[i];
    return NULL;
}

/* The caller's attribute of that name, else the function's default, else NULL. */
static const Onnx__AttributeProto *referenced(const scope *s, const char *name) {
    for (int i = 0; i < s->call->attribute_count; i++)
        if (strcmp(s->call->attributes[i].name, name) == 0) return s->call->attributes[i].value;
    return default_of(s->function, name);
}

static void collect_attributes(const scope *s, const Onnx__NodeProto *node, sl_onnx_step *step) {
    for (size_t i = 0; i < node->n_attribute; i++) {
        const Onnx__AttributeProto *value = node->attribute[i];
        const char *name = sl_onnx_text(value->name);
        bool refers = *sl_onnx_text(value->ref_attr_name);
        if (refers && !s->call)
            sl_onnx_refuse(step, SL_INVALID_INPUT, "attribute '%s' refers to a function's", name);
        else if (refers)
            value = referenced(s, value->ref_attr_name);
        if (value) step->attributes[step->attribute_count++] = (sl_onnx_attribute){name, value};
    }
}

static bool declares(const sl_onnx_function *function, const char *name) {
    for (size_t i = 0; i < function->proto->n_attribute; i++)
        if (strcmp(function->proto->attribute[i], name) == 0) return true;
    return default_of(function, name) != NULL;
}

static void walk_nodes(walk *w, const scope *s);

/* Leaves the results in out[], as bindings, since they may be broken or withheld. */
static void call_function(walk *w, const sl_onnx_function *function, sl_onnx_step *step,
                          binding out[]) {
    const Onnx__FunctionProto *proto = function->proto;
    for (int i = 0; i < step->attribute_count; i++)
        if (!declares(function, step->attributes[i].name))
            sl_onnx_refuse(step, SL_INVALID_INPUT, "the function has no attribute '%s'",
                           step->attributes[i].name);
    if (!sl_onnx_expect(step, 0, (int)proto->n_input)) return;
    /* Long prefixes are dropped, so that names cannot outgrow the file by the depth of calls. */
    scope inner = {&function->body,
                   sl_calloc(function->body.definitions.count + 1, sizeof(binding)),
                   strlen(step->name) < 256 ? step->name : w->top.builder.site->prefix,
                   function->opset,
                   function,
                   step};
    if (!inner.bindings) {
        sl_no_memory(&step->st);
        return;
    }
    for (int i = 0; i < step->in_count; i++) inner.bindings[i].value = step->in[i];
    walk_nodes(w, &inner);
    for (size_t i = 0; i < SL_MIN(proto->n_output, (size_t)step->out_count); i++)
        out[i] = *binding_of(&inner, proto->output[i]);
    sl_free(inner.bindings);
}

static void take_branch(walk *w, const scope *s, size_t index, bool condition, sl_onnx_step *step,
                        binding out[]) {
    scope inner = *s;
    inner.outer = s;
    inner.body = sl_onnx_body_branch(s->body, index, condition);
    inner.bindings = sl_calloc(inner.body->definitions.count + 1, sizeof(binding));
    if (!inner.bindings) {
        sl_no_memory(&step->st);
        return;
    }
    walk_nodes(w, &inner);
    for (int i = 0; i < step->out_count; i++)
        out[i].broken =
            !goes_on(w) || !resolve(w, &inner, inner.body->branch->output[i]->name, &out[i].value);
    sl_free(inner.bindings);
}

/* Makes a branch a graph of its own. False after a problem that has been, or will be, reported. */
static bool build_branch(walk *w, const scope *s, size_t index, bool condition, sl_onnx_step *step,
                         binding out[], sl_onnx_level *level) {
    if (!sl_onnx_level_open(level, w->level, step->name)) sl_no_memory(&step->st);
    if (step->st.code != SL_OK) return false;
    w->level = level;
    take_branch(w, s, index, condition, step, out);
    w->level = level->outer;
    bool whole = true;
    for (int i = 0; i < step->out_count; i++) {
        if (out[i].broken || !out[i].value)
            whole = false;
        else if (!sl_graph_output(level->builder.graph, out[i].value->name, out[i].value))
            sl_no_memory(&step->st);
    }
    return step->st.code == SL_OK && (whole || level->problem.code != SL_OK);
}

/* Where the condition is known, an If becomes the nodes of one branch, and the other's weights are
 * never read. */
static void take_if(walk *w, const scope *s, size_t index, sl_onnx_step *step, binding out[]) {
    bool condition;
    if (sl_onnx_condition_known(step, &condition)) {
        take_branch(w, s, index, condition, step, out);
        return;
    }
    if (++w->open_ifs == SL_ONNX_MAX_OPEN_IFS + 1)
        sl_onnx_refuse(step, SL_TOO_LARGE, "more than %d conditions are not known at load",
                       SL_ONNX_MAX_OPEN_IFS);
    sl_onnx_level branches[2] = {0};
    bool built = w->open_ifs <= SL_ONNX_MAX_OPEN_IFS;
    for (int i = built ? 1 : -1; i >= 0; i--)
        built &= build_branch(w, s, index, i, step, out, &branches[i]);
    if (built) sl_onnx_emit_if(step, branches);
    for (int i = 0; i < step->out_count; i++) out[i] = (binding){step->out[i], !step->out[i]};
    for (int i = 0; i < 2; i++) sl_onnx_level_deinit(&branches[i]);
}

static void take_step(walk *w, const scope *s, size_t index, sl_onnx_step *step, binding out[]) {
    const Onnx__NodeProto *node = s->body->nodes[index];
    const sl_onnx_function *function = sl_onnx_callee(w->model, node);
    collect_attributes(s, node, step);
    if (function)
        call_function(w, function, step, out);
    else if (sl_onnx_is_if(node))
        take_if(w, s, index, step, out);
    else if (!sl_onnx_supported(node)) /* the survey lets those in branches pass */
        sl_onnx_refuse(step, SL_UNSUPPORTED, "unsupported operator of domain %.60s",
                       sl_onnx_default_domain(node->domain) ? "ai.onnx" : node->domain);
    else if (sl_onnx_translate(step) == SL_OK)
        for (int i = 0; i < step->out_count; i++) out[i].value = step->out[i];
}

static void walk_node(walk *w, const scope *s, size_t index) {
    const Onnx__NodeProto *node = s->body->nodes[index];
    const bool stores = strcmp(sl_onnx_text(node->op_type), "Constant") == 0 && !node->n_input;
    sl_onnx_step step = {
        .builder = stores ? &w->top.builder : &w->level->builder,
        .type = sl_onnx_text(node->op_type),
        .name = prefixed(w, s, sl_onnx_node_name(node)),
        .opset = s->opset,
        .in = sl_calloc(node->n_input + 1, sizeof(void *)),
        .out = sl_calloc(node->n_output + 1, sizeof(void *)),
        .in_count = (int)node->n_input,
        .out_count = (int)node->n_output,
        .attributes = sl_calloc(node->n_attribute + 1, sizeof *step.attributes),
    };
    binding *out = sl_calloc(node->n_output + 1, sizeof *out);
    bool taken = false;
    if (!step.name || !step.in || !step.out || !step.attributes || !out)
        sl_no_memory(&step.st);
    else if ((taken = resolve_operands(w, s, node, step.in)))
        take_step(w, s, index, &step, out);
    if (step.st.code != SL_OK) {
        sl_context(&step.st, "node '%s' (%s)", step.name ? step.name : "", step.type);
        report_step(w, &step.st);
        taken = false;
    }
    for (size_t i = 0; i < node->n_output; i++) {
        binding result = taken ? out[i] : (binding){.broken = true};
        if (!result.value && !result.withheld) result.withheld = step.type;
        if (*node->output[i]) *binding_of(s, node->output[i]) = result;
    }
    sl_free(step.in);
    sl_free(step.out);
    sl_free(step.attributes);
    sl_free(out);
}

static void walk_nodes(walk *w, const scope *s) {
    for (size_t i = 0; i < s->body->node_count && goes_on(w); i++)
        walk_node(w, s, s->body->order[i]);
}

static bool matches(const sl_symbols *symbols, const sl_onnx_input *want, const sl_tensor *have) {
    if (have->dtype != want->dtype) return false;
    if (have->rank == SL_UNKNOWN_RANK || want->rank == SL_UNKNOWN_RANK) return true;
    if (have->rank != want->rank) return false;
    for (int i = 0; i < want->rank; i++)
        if (want->shape[i] >= 0 && sl_dim_differ(symbols, want->shape[i], have->shape[i]))
            return false;
    return true;
}

static sl_text declared_shape(const sl_onnx *model, int index) {
    const sl_onnx_input *input = &model->ports.inputs[index];
    if (input->rank == SL_UNKNOWN_RANK) return (sl_text){"of any shape"};
    sl_text out = {"["};
    for (int axis = 0; axis < input->rank; axis++) {
        const char *name =
            input->shape[axis] < 0 ? sl_onnx_dimension_name(model, index, axis) : NULL;
        sl_text size =
            input->shape[axis] < 0 ? (sl_text){"?"} : sl_dim_text(NULL, input->shape[axis]);
        sl_text_append(&out, "%s%s", axis ? ", " : "", name ? name : size.text);
    }
    sl_text_append(&out, "]");
    return out;
}

static binding bind_input(walk *w, int index, sl_value *value) {
    const sl_onnx_input *want = &w->model->ports.inputs[index];
    const sl_symbols *symbols = w->top.builder.graph->symbols;
    if (value && matches(symbols, want, &value->tensor)) return (binding){value};
    sl_status st;
    if (value)
        sl_status_set(&st, SL_INVALID_INPUT, "input '%s' is given %s %s; expected %s %s",
                      want->name, sl_dtype_name(value->tensor.dtype),
                      sl_shape_text(symbols, &value->tensor).text, sl_dtype_name(want->dtype),
                      declared_shape(w->model, index).text);
    else
        sl_status_set(&st, SL_INVALID_INPUT, "input '%s' is given no value", want->name);
    report(w, &st);
    return (binding){.broken = true};
}

static void check_output(walk *w, const Onnx__ValueInfoProto *declared, const sl_value *value) {
    const Onnx__TypeProto *type = declared->type;
    if (!type || type->value_case != ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE ||
        type->tensor_type->elem_type == ONNX__TENSOR_PROTO__DATA_TYPE__UNDEFINED)
        return;
    sl_status st;
    sl_dtype dtype;
    if (sl_onnx_dtype(type->tensor_type->elem_type, &dtype, &st) == SL_OK) {
        if (dtype == value->tensor.dtype) return;
        sl_status_set(&st, SL_INVALID_INPUT, "is declared as %s, but the graph gives %s",
                      sl_dtype_name(dtype), sl_dtype_name(value->tensor.dtype));
    }
    sl_context(&st, "output '%s'", declared->name);
    report(w, &st);
}

static void walk_graph(walk *w, const scope *s, sl_value *const inputs[], sl_value *out_outputs[]) {
    const sl_onnx_ports *ports = &w->model->ports;
    for (int i = 0; i < ports->input_count; i++) s->bindings[i] = bind_input(w, i, inputs[i]);
    walk_nodes(w, s);
    for (int i = 0; i < ports->output_count && goes_on(w); i++)
        if (resolve(w, s, ports->outputs[i], &out_outputs[i]) && out_outputs[i])
            check_output(w, w->model->file.model->graph->output[i], out_outputs[i]);
}

sl_code sl_onnx_inline(sl_onnx *model, sl_graph *graph, sl_value *const inputs[],
                       const sl_onnx_site *site, sl_value *out_outputs[], sl_problems *problems) {
    walk w = {model, {{.file = &model->file, .graph = graph, .site = site}}, problems, &w.top};
    scope top = {&model->body, sl_calloc(model->body.definitions.count, sizeof(binding)),
                 site->prefix, model->opset};
    if (top.bindings) walk_graph(&w, &top, inputs, out_outputs);
    if (!top.bindings || (w.code == SL_OK && sl_symbols_failed(graph->symbols)))
        report_no_memory(&w);
    sl_free(top.bindings);
    sl_onnx_level_deinit(&w.top);
    return w.code;
}
