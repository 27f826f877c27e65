/* Checks a plugin's tables, which anyone may have written, and translates them. */
#include <string.h>

#include "nodes/plugin/bridge.h"

enum { LONGEST_NAME = 64 };

static const uint32_t their_types[SL_DTYPE_END] = {
    [SL_F32] = SLUICE_OP_FLOAT32, [SL_F16] = SLUICE_OP_FLOAT16,   [SL_BF16] = SLUICE_OP_BFLOAT16,
    [SL_F64] = SLUICE_OP_FLOAT64, [SL_I8] = SLUICE_OP_INT8,       [SL_I16] = SLUICE_OP_INT16,
    [SL_I32] = SLUICE_OP_INT32,   [SL_I64] = SLUICE_OP_INT64,     [SL_U8] = SLUICE_OP_UINT8,
    [SL_BOOL] = SLUICE_OP_BOOL,   [SL_STRING] = SLUICE_OP_STRING, [SL_BYTES] = SLUICE_OP_BYTES,
};

static const sl_attr_kind our_kinds[] = {
    [SLUICE_OP_INTEGER] = SL_ATTR_INTEGER,   [SLUICE_OP_REAL] = SL_ATTR_REAL,
    [SLUICE_OP_FLAG] = SL_ATTR_BOOL,         [SLUICE_OP_CHOICE] = SL_ATTR_CHOICE,
    [SLUICE_OP_TEXT] = SL_ATTR_TEXT,         [SLUICE_OP_PATH] = SL_ATTR_PATH,
    [SLUICE_OP_INTEGERS] = SL_ATTR_INTEGERS,
};

#define malformed(st, ...) sl_fail(st, SL_INVALID_INPUT, __VA_ARGS__)

uint32_t sl_plugin_type(sl_dtype dtype) { return their_types[dtype]; }

static sl_code check_name(const char *name, sl_status *st) {
    static const char allowed[] = "0123456789_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    size_t size = name ? strspn(name, allowed) : 0;
    if (size > 0 && size <= LONGEST_NAME && !name[size] && name[0] > '9') return SL_OK;
    return malformed(
        st, "a name must be 1 to %d letters, digits and underscores, and not start with a digit",
        LONGEST_NAME);
}

static sl_code translate_port(const sluice_op_port *theirs, bool output, sl_port *port,
                              sl_status *st) {
    SL_TRY(check_name(theirs->name, st));
    uint32_t flags = SLUICE_OP_SAME_TYPE | (output ? 0 : SLUICE_OP_OPTIONAL | SLUICE_OP_WHOLE);
    if (theirs->flags & ~flags)
        return malformed(st, "it cannot have the flags %#x", theirs->flags & ~flags);
    *port = (sl_port){theirs->name, 0,
                      (theirs->flags & SLUICE_OP_SAME_TYPE ? SL_PORT_T : 0) |
                          (theirs->flags & SLUICE_OP_OPTIONAL ? SL_PORT_OPTIONAL : 0)};
    uint32_t unknown = theirs->types;
    for (int dtype = 0; dtype < SL_DTYPE_END; dtype++) {
        if (unknown & their_types[dtype]) port->types |= SL_TYPE(dtype);
        unknown &= ~their_types[dtype];
    }
    if (unknown) return malformed(st, "there are no types %#x", unknown);
    if (!output) return port->types ? SL_OK : malformed(st, "it takes no type");
    if (__builtin_popcount(port->types) == !(port->flags & SL_PORT_T)) return SL_OK;
    return malformed(st, "it needs either one type or SLUICE_OP_SAME_TYPE");
}

static sl_code translate_ports(const sluice_op_port *theirs, bool outputs, sl_region *region,
                               const sl_port **out_ports, sl_status *st) {
    const char *what = outputs ? "output" : "input";
    if (!theirs || !theirs->name) return malformed(st, "it has no %ss", what);
    sl_port *ports = sl_region_alloc(region, SLUICE_OP_MAX_PORTS + 1, sizeof *ports);
    if (!ports) return sl_no_memory(st);
    for (int i = 0; theirs[i].name; i++) {
        if (i == SLUICE_OP_MAX_PORTS) return malformed(st, "it has more than %d %ss", i, what);
        if (translate_port(&theirs[i], outputs, &ports[i], st) != SL_OK)
            return sl_context(st, "%s '%.80s'", what, theirs[i].name);
        for (int other = 0; other < i; other++)
            if (strcmp(ports[other].name, ports[i].name) == 0)
                return malformed(st, "two %ss are named '%s'", what, ports[i].name);
    }
    *out_ports = ports;
    return SL_OK;
}

static sl_code translate_preset(const sluice_op_attribute *theirs, sl_attr *preset, sl_status *st) {
    const sluice_op_value *value = &theirs->preset;
    int64_t choices = 0;
    switch (theirs->kind) {
    case SLUICE_OP_CHOICE:
        while (theirs->choices && theirs->choices[choices]) choices++;
        if (choices == 0) return malformed(st, "it has no choices");
        if (value->integer < 0 || value->integer >= choices)
            return malformed(st, "its default is not the index of a choice");
        preset->integer = value->integer;
        break;
    case SLUICE_OP_INTEGERS:
        if (value->count > INT32_MAX || (value->count && !value->integers))
            return malformed(st, "its default has a count but not as many integers");
        preset->integers = value->integers;
        preset->count = (int)value->count;
        break;
    case SLUICE_OP_INTEGER: preset->integer = value->integer; break;
    case SLUICE_OP_FLAG: preset->integer = value->integer != 0; break;
    case SLUICE_OP_REAL: preset->real = value->real; break;
    case SLUICE_OP_TEXT:
    case SLUICE_OP_PATH: preset->text = value->text; break;
    default: return malformed(st, "there is no kind %u", theirs->kind);
    }
    return SL_OK;
}

static sl_code translate_attribute(const sluice_op_attribute *theirs, sl_attribute *attribute,
                                   sl_status *st) {
    sl_attr preset = {0};
    SL_TRY(check_name(theirs->name, st));
    SL_TRY(translate_preset(theirs, &preset, st));
    *attribute = (sl_attribute){theirs->name, our_kinds[theirs->kind], "",
                                preset,       theirs->required != 0,   theirs->choices};
    return SL_OK;
}

static sl_code translate_attributes(const sluice_op_attribute *theirs, sl_region *region,
                                    const sl_attribute **out_attributes, sl_status *st) {
    sl_attribute *ours = sl_region_alloc(region, SLUICE_OP_MAX_ATTRIBUTES + 1, sizeof *ours);
    if (!ours) return sl_no_memory(st);
    for (int i = 0; theirs && theirs[i].name; i++) {
        if (i == SLUICE_OP_MAX_ATTRIBUTES)
            return malformed(st, "it has more than %d attributes", i);
        if (translate_attribute(&theirs[i], &ours[i], st) != SL_OK)
            return sl_context(st, "attribute '%.80s'", theirs[i].name);
        for (int other = 0; other < i; other++)
            if (strcmp(ours[other].name, ours[i].name) == 0)
                return malformed(st, "two attributes are named '%s'", ours[i].name);
    }
    *out_attributes = ours;
    return SL_OK;
}

/* Whether some input that cannot be left out has, of the flags in `mask`, those in `flags`. */
static bool has_input(const sluice_op *theirs, uint32_t mask, uint32_t flags) {
    for (const sluice_op_port *port = theirs->inputs; port->name; port++)
        if ((port->flags & (mask | SLUICE_OP_OPTIONAL)) == flags) return true;
    return false;
}

static sl_code check_as_a_whole(const sluice_op *theirs, sl_status *st) {
    if (!theirs->run) return malformed(st, "it has no run function");
    if (theirs->rows > SLUICE_OP_ROWS_INDEPENDENT)
        return malformed(st, "'rows' is %u, not SLUICE_OP_ROWS_TIED or SLUICE_OP_ROWS_INDEPENDENT",
                         theirs->rows);
    if (theirs->rows == SLUICE_OP_ROWS_INDEPENDENT && !has_input(theirs, SLUICE_OP_WHOLE, 0))
        return malformed(st, "its rows are independent, but no required input has rows");
    if (!theirs->shape && theirs->inputs[0].flags & SLUICE_OP_OPTIONAL)
        return malformed(st, "its first input is optional, so it needs a shape function");
    for (const sluice_op_port *port = theirs->outputs; port->name; port++)
        if (port->flags & SLUICE_OP_SAME_TYPE &&
            !has_input(theirs, SLUICE_OP_SAME_TYPE, SLUICE_OP_SAME_TYPE))
            return malformed(st, "output '%s' has SLUICE_OP_SAME_TYPE, but no required input has",
                             port->name);
    return SL_OK;
}

sl_code sl_plugin_translate(const sluice_op *theirs, sl_region *region, const sl_op **out_op,
                            sl_status *st) {
    SL_TRY(check_name(theirs->name, st));
    sl_op *op = sl_region_alloc(region, 1, sizeof *op);
    if (!op) return sl_no_memory(st);
    *op = (sl_op){.name = theirs->name, .summary = "", .detail = theirs};
    SL_TRY(translate_ports(theirs->inputs, false, region, &op->inputs, st));
    SL_TRY(translate_ports(theirs->outputs, true, region, &op->outputs, st));
    SL_TRY(translate_attributes(theirs->attributes, region, &op->attributes, st));
    SL_TRY(check_as_a_whole(theirs, st));
    sl_plugin_connect(op);
    *out_op = op;
    return SL_OK;
}
