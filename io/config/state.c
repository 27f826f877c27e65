#include "io/config/state.h"

#include "nodes/stream/ops.h"

enum { DTYPE, SHAPE, INITIAL, NEXT, ROWS_OF, KEY_COUNT };
static const char *const keys[KEY_COUNT] = {"dtype", "shape", "initial", "next", "rows_of"};
static const char kind[] = "state";

enum { MOST_BYTES = 256 << 20 };

bool sl_is_state(const sl_definition *definition) { return definition->kind == kind; }

void sl_load_states(sl_loader *loader, sl_yaml *section) {
    if (section->count > SL_MOST_STATES) {
        sl_loader_report(loader, section->place, "a pipeline may have %d states", SL_MOST_STATES);
        loader->names_lost = true;
        return;
    }
    SL_EACH_ITEM(entry, section) {
        sl_definition *state = sl_loader_define(loader, kind, entry);
        if (state) state->progress = SL_WAITING;
    }
}

/* The shape of one stream's state. */
static bool read_shape(sl_loader *loader, const sl_yaml *shape, sl_tensor *type, int *out_axis) {
    int names = 0;
    bool sound = true;
    type->rank = shape->kind == SL_YAML_LIST && shape->count <= SL_MAX_RANK ? (int)shape->count : 0;
    for (int axis = 0; axis < type->rank; axis++) {
        const sl_yaml *size = &shape->items[axis];
        type->shape[axis] = 1;
        if (size->kind == SL_YAML_SCALAR && sl_config_is_symbol(size->text)) {
            *out_axis = axis;
            names++;
        } else {
            sound &= sl_read_integer(loader, size, 1, MOST_BYTES, &type->shape[axis]);
        }
    }
    if (names == 1) return sound;
    return sl_loader_expected(loader, shape, "fixed sizes and 'rows' once, as in [2, rows, 128]");
}

/* Gives `type` data of its own: `initial`, broadcast, or zeros. */
static bool fill(sl_loader *loader, const char *name, sl_yaml *initial, sl_tensor *type) {
    const sl_value *given = NULL;
    if (initial) {
        given = initial->kind == SL_YAML_MAP ? sl_read_constant(loader, name, initial)
                                             : sl_read_literal(loader, name, initial, type->dtype);
        if (!given) return false;
        const sl_tensor *from = &given->tensor;
        bool fits = from->dtype == type->dtype && from->rank <= type->rank;
        for (int i = 1; fits && i <= from->rank; i++)
            fits = from->shape[from->rank - i] == 1 ||
                   from->shape[from->rank - i] == type->shape[type->rank - i];
        if (!fits)
            return sl_loader_fail(loader, initial->place,
                                  "'initial' is %s %s; expected one number, or %s %s",
                                  sl_dtype_name(from->dtype), sl_shape_text(NULL, from).text,
                                  sl_dtype_name(type->dtype), sl_shape_text(NULL, type).text);
    }
    void *data = sl_loader_alloc(loader, (size_t)sl_tensor_bytes(type), 1);
    if (!data) return false;
    sl_tensor_attach(type, data);
    if (!given) return true;
    sl_tensor spread = *type;
    spread.layout = SL_STRIDED;
    spread.data = given->tensor.data;
    sl_broadcast_strides(&given->tensor, type->rank, spread.strides);
    sl_tensor_copy(type, &spread);
    return true;
}

static bool read_initial(sl_loader *loader, const sl_yaml *entry, sl_yaml *const values[],
                         sl_tensor *type, int *out_axis) {
    bool sound = sl_read_required(loader, entry, values[DTYPE], keys[DTYPE]) &&
                 sl_read_dtype(loader, values[DTYPE], &type->dtype);
    if (sound && sl_dtype_in(type->dtype, SL_TEXTS))
        sound = sl_loader_expected(loader, values[DTYPE], "a type of numbers, or bool");
    sound &= sl_read_required(loader, entry, values[SHAPE], keys[SHAPE]) &&
             read_shape(loader, values[SHAPE], type, out_axis);
    if (sound && sl_tensor_bytes(type) > MOST_BYTES)
        return sl_loader_fail(loader, values[SHAPE]->place, "one stream's state may have %s",
                              sl_size_text(MOST_BYTES).text);
    return sound && fill(loader, entry->key, values[INITIAL], type);
}

static bool insert(sl_loader *loader, sl_node *node, sl_place place) {
    sl_status st;
    node->place = place;
    if (loader->inlined) node->group = loader->inlined->group;
    return sl_graph_insert(loader->graph, node, NULL, 0, &st) == SL_OK ||
           sl_loader_fail(loader, place, "%s", st.text);
}

void sl_build_state(sl_loader *loader, sl_definition *state) {
    sl_yaml *entry = state->entry, *values[KEY_COUNT];
    sl_loader_about(loader, kind, entry->key);
    if (!sl_read_map(loader, entry) || !sl_loader_allot(loader, state, 1)) return;
    sl_read_keys(loader, entry, "key", keys, KEY_COUNT, values);
    sl_read_required(loader, entry, values[NEXT], keys[NEXT]);
    sl_tensor initial = {0};
    int axis = 0;
    bool sound = read_initial(loader, entry, values, &initial, &axis);
    sl_value *rows = sl_state_rows(loader, state);
    if (!sound || !rows) return;
    const char *name = sl_loader_qualify(loader, entry->key);
    sl_node *node = sl_node_create(loader->graph, &sl_op_recall, name, &rows, 1);
    if (!node) {
        sl_loader_no_memory(loader);
        return;
    }
    node->attr[SL_RECALL_INITIAL] = (sl_attr){.given = true, .tensor = &initial};
    node->attr[SL_RECALL_AXIS] = (sl_attr){.given = true, .integer = axis};
    if (insert(loader, node, sl_yaml_key_place(entry))) state->outputs[0].value = node->out[0];
}

static void close_state(sl_loader *loader, sl_definition *state) {
    const sl_yaml *next = sl_yaml_find(state->entry, keys[NEXT]);
    sl_loader_about(loader, kind, state->entry->key);
    sl_value *ends[] = {state->output_count ? state->outputs[0].value : NULL,
                        next ? sl_read_reference(loader, next, false) : NULL};
    if (!ends[0] || !ends[1]) return;
    sl_node *node =
        sl_node_create(loader->graph, &sl_op_remember, ends[0]->producer->name, ends, 2);
    if (node)
        insert(loader, node, next->place);
    else
        sl_loader_no_memory(loader);
}

void sl_close_states(sl_loader *loader) {
    for (sl_definition *d = loader->newest; d; d = d->next) { /* those that no node reads */
        if (!sl_is_state(d) || d->progress != SL_WAITING) continue;
        sl_state_anchors(loader, d);
        sl_build_state(loader, d);
        d->progress = SL_SETTLED;
    }
    for (sl_definition *d = loader->newest; d; d = d->next)
        if (sl_is_state(d)) close_state(loader, d);
}
