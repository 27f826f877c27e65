/* The operator reference, from the tables that parsing and validation read. */
#include "cli/ops.h"

#include <inttypes.h>
#include <string.h>

#include "cli/command.h"
#include "io/config/node.h"
#include "nodes/registry.h"

static void print_ports(const char *title, const sl_port *ports) {
    if (sl_port_count(ports) == 0) return;
    printf("  %s:", title);
    for (const sl_port *port = ports; port->name; port++)
        printf("%s %s%s%s", port == ports ? "" : ",", port->name,
               port->flags & SL_PORT_MANY ? "..." : "",
               port->flags & SL_PORT_OPTIONAL ? " (optional)" : "");
    printf("\n");
}

static sl_text preset_text(const sl_attribute *attribute) {
    sl_text out = {""};
    const sl_attr *preset = &attribute->preset;
    if (attribute->required)
        sl_text_append(&out, "required");
    else if (attribute->kind == SL_ATTR_INTEGER)
        sl_text_append(&out, "%" PRId64, preset->integer);
    else if (attribute->kind == SL_ATTR_REAL)
        sl_text_append(&out, "%g", preset->real);
    else if (attribute->kind == SL_ATTR_BOOL)
        sl_text_append(&out, preset->integer ? "true" : "false");
    else
        sl_text_append(&out, "%s",
                       attribute->choices ? attribute->choices[preset->integer] : "optional");
    for (int i = 0; attribute->choices && attribute->choices[i]; i++)
        sl_text_append(&out, "%s%s", i ? ", " : "; one of ", attribute->choices[i]);
    return out;
}

static void print_op(const sl_op *op) {
    printf("%s: %s\n", op->name, op->summary);
    print_ports("inputs", op->inputs);
    print_ports("outputs", op->outputs);
    for (const sl_attribute *attribute = op->attributes; attribute && attribute->name; attribute++)
        printf("  %s (%s): %s\n", attribute->name, preset_text(attribute).text, attribute->summary);
    if (op->onnx) printf("  ONNX: %s\n", op->onnx);
    printf("\n");
}

const sl_op *sl_cli_op_at(size_t index) {
    for (const sl_inliner *inliner = sl_inliners; inliner->build; inliner++)
        if (index-- == 0) return &inliner->op;
    const sl_op *op;
    for (size_t i = 0; (op = sl_op_at(i)); i++)
        if (!(op->flags & SL_OP_INTERNAL) && index-- == 0) break;
    return op;
}

static int ops(const sl_invocation *call) {
    const char *name = call->operands.count ? call->operands.items[0] : NULL;
    sl_speller speller = {.word = name};
    bool found = false;
    const sl_op *op;
    for (size_t i = 0; (op = sl_cli_op_at(i)); i++) {
        if (name) sl_speller_offer(&speller, op->name);
        if (name && strcmp(name, op->name) != 0) continue;
        print_op(op);
        found = true;
    }
    return found ? SL_EXIT_DONE : sl_cli_wrong("there is no operator '%s'%s", name, speller.hint);
}

const sl_command sl_command_ops = {
    .name = "ops",
    .usage = "[OPERATOR]",
    .summary = "Print the operator reference",
    .max_operands = 1,
    .main = ops,
};
