/* Calls a plugin's functions for the engine, and checks what they answer. */
#include <string.h>

#include "engine/alloc.h"
#include "engine/utf8.h"
#include "nodes/plugin/bridge.h"

enum { MOST_TENSORS = 2 * SLUICE_OP_MAX_PORTS };

_Static_assert((int)SLUICE_OP_MAX_RANK == (int)SL_MAX_RANK, "shapes are copied whole");
_Static_assert(sizeof(sluice_op_string) == sizeof(sl_string) &&
                   offsetof(sluice_op_string, size) == offsetof(sl_string, size),
               "plugins read and write our strings in place");

typedef struct {
    sluice_op_call theirs;
    sl_call *ours;
    sl_region texts;
    sluice_op_value values[SLUICE_OP_MAX_ATTRIBUTES];
    const sluice_op_value *attributes[SLUICE_OP_MAX_ATTRIBUTES];
    char message[sizeof((sl_status){0}.text)];
} visit;

/* The engine ends a state without its node. */
typedef struct {
    void (*destroy)(void *state);
    void *state;
} prepared;

static const sluice_op *op_of(const sl_call *call) { return call->node->op->detail; }

static int64_t compute(sluice_op_call *call, int operation, int64_t a, int64_t b) {
    static sl_dim (*const operations[])(sl_symbols *, sl_dim, sl_dim) = {
        [SLUICE_OP_ADD] = sl_dim_add,      [SLUICE_OP_SUBTRACT] = sl_dim_sub,
        [SLUICE_OP_MULTIPLY] = sl_dim_mul, [SLUICE_OP_DIVIDE] = sl_dim_div,
        [SLUICE_OP_MIN] = sl_dim_min,      [SLUICE_OP_MAX] = sl_dim_max,
    };
    if ((size_t)operation >= SL_COUNT_OF(operations)) return -1;
    return operations[operation](SL_CONTAINER_OF(call, visit, theirs)->ours->symbols, a, b);
}

static char *allocate(sluice_op_call *call, size_t bytes) {
    return sl_region_alloc(&SL_CONTAINER_OF(call, visit, theirs)->texts, SL_MAX(bytes, 1), 1);
}

static void begin(visit *v, sl_call *call) {
    v->theirs = (sluice_op_call){.attributes = v->attributes,
                                 .message = v->message,
                                 .message_size = sizeof v->message,
                                 .compute = compute,
                                 .allocate = allocate};
    v->ours = call;
    v->texts = (sl_region){0};
    v->message[0] = 0;
    for (int i = 0; call->node->op->attributes[i].name; i++) {
        const sl_attr *a = &call->attr[i];
        v->values[i] = (sluice_op_value){a->integer, a->real, a->text, a->integers, a->count};
        v->attributes[i] = &v->values[i];
    }
}

static sl_code hear(const visit *v, int answer) {
    if (answer == SLUICE_OP_OK) return SL_OK;
    sl_code code = answer == SLUICE_OP_INVALID ? SL_INVALID_INPUT : SL_INTERNAL;
    if (v->message[0]) return sl_fail(v->ours->st, code, "%s", v->message);
    return sl_fail(v->ours->st, code, "%s failed without saying why", op_of(v->ours)->name);
}

static sl_code blame(const sl_call *call, int output, const char *what) {
    return sl_fail(call->st, SL_INTERNAL, "%s gave output '%s' %s", op_of(call)->name,
                   op_of(call)->outputs[output].name, what);
}

static bool has_rows(const sl_call *call, int input) {
    return call->in[input] && !(op_of(call)->inputs[input].flags & SLUICE_OP_WHOLE);
}

static sl_code check_input_rows(const sl_call *call) {
    const sluice_op_port *ports = op_of(call)->inputs;
    for (int i = 0, first = -1; i < call->in_count; i++) {
        if (!has_rows(call, i)) continue;
        if (call->in[i]->rank == 0)
            return sl_fail(call->st, SL_INVALID_INPUT, "'%s' has shape []; expected rows on axis 0",
                           ports[i].name);
        if (first < 0) first = i;
        if (sl_dim_differ(call->symbols, call->in[i]->shape[0], call->in[first]->shape[0]))
            return sl_fail(call->st, SL_INVALID_INPUT,
                           "'%s' has shape %s and '%s' has %s; expected as many rows in both",
                           ports[first].name, sl_shape_text(call->symbols, call->in[first]).text,
                           ports[i].name, sl_shape_text(call->symbols, call->in[i]).text);
    }
    return SL_OK;
}

static bool keeps_rows(const sl_call *call, const sl_tensor *out) {
    for (int i = 0; out->rank > 0 && i < call->in_count; i++)
        if (has_rows(call, i) && call->in[i]->shape[0] == out->shape[0]) return true;
    return false;
}

/* What a planned size must come to in this run, as far as an input shows; else `otherwise`. */
static int64_t size_now(const sl_call *call, sl_dim planned, int64_t otherwise) {
    if (planned >= 0) return planned;
    for (int i = 0; i < call->in_count; i++) {
        const sl_tensor *type = call->in[i] ? &call->node->in[i]->tensor : NULL;
        for (int axis = 0; type && axis < type->rank; axis++)
            if (type->shape[axis] == planned) return call->in[i]->shape[axis];
    }
    return otherwise;
}

/* Later nodes were prepared for the planned shape. */
static bool is_as_planned(const sl_call *call, int output) {
    const sl_tensor *planned = &call->node->out[output]->tensor, *now = call->out[output];
    if (call->symbols || !planned->dtype || planned->rank == SL_UNKNOWN_RANK) return true;
    for (int axis = 0; axis < SL_MIN(planned->rank, now->rank); axis++)
        if (size_now(call, planned->shape[axis], now->shape[axis]) != now->shape[axis])
            return false;
    return planned->rank == now->rank;
}

static sl_code take_shape(sl_call *call, int output, const sluice_op_shape *shape) {
    sl_tensor *out = call->out[output];
    if (shape->rank < 0 || shape->rank > SL_MAX_RANK)
        return blame(call, output, "no rank from 0 to 8");
    out->rank = shape->rank;
    for (int axis = 0; axis < out->rank; axis++) {
        out->shape[axis] = shape->sizes[axis].opaque;
        if (out->shape[axis] < 0 && sl_dim_known(call->symbols, out->shape[axis]))
            return sl_fail(call->st, SL_INVALID_INPUT,
                           "axis %d of output '%s' would have a negative size", axis,
                           op_of(call)->outputs[output].name);
    }
    if (op_of(call)->rows == SLUICE_OP_ROWS_INDEPENDENT && !keeps_rows(call, out))
        return blame(call, output, "other rows than its inputs have, though they are independent");
    if (!is_as_planned(call, output)) return blame(call, output, "another shape than was planned");
    return SL_OK;
}

static sluice_op_shape shape_of(const sl_tensor *tensor) {
    sluice_op_shape shape = {sl_plugin_type(tensor->dtype), tensor->rank};
    for (int axis = 0; axis < tensor->rank; axis++) shape.sizes[axis].opaque = tensor->shape[axis];
    return shape;
}

static int like_first_input(const sl_call *call, sluice_op_shape *const out[]) {
    for (int i = 0; i < call->out_count; i++) {
        *out[i] = shape_of(call->in[0]);
        out[i]->type = sl_plugin_type(call->out[i]->dtype);
    }
    return SLUICE_OP_OK;
}

static sl_code reshape(sl_call *call) {
    const sluice_op *op = op_of(call);
    if (op->rows == SLUICE_OP_ROWS_INDEPENDENT) SL_TRY(check_input_rows(call));
    sluice_op_shape shapes[MOST_TENSORS], *next = shapes, *out[SLUICE_OP_MAX_PORTS] = {0};
    const sluice_op_shape *in[SLUICE_OP_MAX_PORTS] = {0};
    for (int i = 0; i < call->in_count; i++) {
        if (!call->in[i]) continue;
        *next = shape_of(call->in[i]);
        in[i] = next++;
    }
    for (int i = 0; i < call->out_count; i++) {
        *next = (sluice_op_shape){sl_plugin_type(call->out[i]->dtype), SL_UNKNOWN_RANK};
        out[i] = next++;
    }
    visit v;
    begin(&v, call);
    int answer = op->shape ? op->shape(&v.theirs, in, out) : like_first_input(call, out);
    sl_region_deinit(&v.texts);
    SL_TRY(hear(&v, answer));
    for (int i = 0; i < SLUICE_OP_MAX_PORTS && out[i]; i++) SL_TRY(take_shape(call, i, out[i]));
    call->scratch_bytes = (size_t)SL_MAX(v.theirs.scratch_bytes.opaque, 0);
    return SL_OK;
}

/* A constant of 4 rows beside a request's rows would fit some batches by chance. */
static int map_axis(const sl_call *call, int input, int axis) {
    if (axis != 0 || !has_rows(call, input)) return SL_AXIS_MIXED;
    for (int i = 0; i < call->in_count; i++)
        if (has_rows(call, i) && call->in[i]->shape[0] != call->in[input]->shape[0])
            return SL_AXIS_MIXED;
    return 0;
}

/* Fills room[] and points out_list[] at it. */
static void show(const sl_tensor *const tensors[], int count, sluice_op_tensor room[],
                 const sluice_op_tensor *out_list[]) {
    for (int i = 0; i < count; i++) {
        const sl_tensor *tensor = tensors[i];
        out_list[i] = tensor ? &room[i] : NULL;
        if (!tensor) continue;
        room[i] = (sluice_op_tensor){sl_plugin_type(tensor->dtype), tensor->rank};
        bool open = tensor->rank == SL_UNKNOWN_RANK;
        for (int axis = 0; axis < tensor->rank; axis++) {
            room[i].sizes[axis] = SL_MAX(tensor->shape[axis], -1);
            open |= tensor->shape[axis] < 0;
        }
        room[i].count = open ? -1 : sl_tensor_count(tensor);
        room[i].data = tensor->data;
    }
}

static sl_code prepare(sl_call *call) {
    prepared *kept = call->state = sl_calloc(1, sizeof *kept);
    if (!kept) return sl_no_memory(call->st);
    sluice_op_tensor room[SLUICE_OP_MAX_PORTS];
    const sluice_op_tensor *in[SLUICE_OP_MAX_PORTS];
    show(call->in, call->in_count, room, in);
    visit v;
    begin(&v, call);
    int answer = op_of(call)->prepare(&v.theirs, in);
    sl_region_deinit(&v.texts);
    *kept = (prepared){op_of(call)->destroy, v.theirs.state};
    return hear(&v, answer);
}

static void destroy(void *state) {
    prepared *kept = state;
    if (kept->state && kept->destroy) kept->destroy(kept->state);
    sl_free(kept);
}

/* The strings lie in memory that ends with the call. */
static sl_code own_texts(sl_call *call, int output) {
    sl_tensor *out = call->out[output], owned;
    const sl_string *texts = out->data;
    for (int64_t i = sl_tensor_count(out); out->dtype == SL_STRING && i-- > 0;)
        if (!sl_utf8_valid(texts[i].data, texts[i].size))
            return blame(call, output, "a string that is not UTF-8");
    SL_TRY(sl_tensor_clone(out, &owned, call->st));
    sl_tensor_release(out);
    *out = owned;
    return SL_OK;
}

static sl_code run(sl_call *call) {
    sluice_op_tensor room[MOST_TENSORS];
    const sluice_op_tensor *in[SLUICE_OP_MAX_PORTS], *out[SLUICE_OP_MAX_PORTS];
    show(call->in, call->in_count, room, in);
    show((const sl_tensor *const *)call->out, call->out_count, room + call->in_count, out);
    visit v;
    begin(&v, call);
    v.theirs.state = call->state ? ((const prepared *)call->state)->state : NULL;
    v.theirs.scratch = call->scratch;
    v.theirs.scratch_bytes.opaque = (int64_t)call->scratch_bytes;
    sl_code code = hear(&v, op_of(call)->run(&v.theirs, in, out));
    for (int i = 0; code == SL_OK && i < call->out_count; i++)
        if (sl_dtype_in(call->out[i]->dtype, SL_TEXTS)) code = own_texts(call, i);
    sl_region_deinit(&v.texts);
    return code;
}

/* Strings need memory of their own, so this does for itself what the executor does for others. */
static sl_code allocate_and_run(sl_call *call) {
    SL_TRY(reshape(call));
    bool empty = true;
    for (int i = 0; i < call->out_count; i++) {
        sl_tensor *out = call->out[i];
        SL_TRY(sl_tensor_allocate(out, call->st));
        memset(out->data, 0, (size_t)sl_tensor_bytes(out));
        empty &= sl_tensor_count(out) == 0;
    }
    if (empty) return SL_OK;
    sl_buffer *scratch = sl_buffer_create(call->scratch_bytes);
    if (!scratch) return sl_no_memory(call->st);
    call->scratch = scratch->data;
    sl_code code = run(call);
    sl_buffer_release(scratch);
    return code;
}

static bool may_give_texts(const sl_op *op) {
    unsigned shared = SL_ANY_TYPE, given = 0;
    for (const sl_port *port = op->inputs; port->name; port++)
        if ((port->flags & (SL_PORT_T | SL_PORT_OPTIONAL)) == SL_PORT_T) shared &= port->types;
    for (const sl_port *port = op->outputs; port->name; port++)
        given |= port->flags & SL_PORT_T ? shared : port->types;
    return given & SL_TEXTS;
}

void sl_plugin_connect(sl_op *op) {
    const sluice_op *theirs = op->detail;
    bool texts = may_give_texts(op);
    op->flags = texts ? SL_OP_ALLOCATES : 0;
    op->reshape = reshape;
    op->map_axis = theirs->rows == SLUICE_OP_ROWS_INDEPENDENT ? map_axis : NULL;
    op->prepare = theirs->prepare ? prepare : NULL;
    op->destroy = destroy;
    op->run = texts ? allocate_and_run : run;
}
