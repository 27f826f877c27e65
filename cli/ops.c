/* The operator reference, from the tables that parsing and validation read. */
#include "cli/ops.h"

#include <inttypes.h>
#include <string.h>

#include "cli/command.h"
#include "io/config/node.h"
#include "io/onnx/adaptors.h"
#include "nodes/registry.h"

typedef struct {
    bool markdown;
} settings;

static void print_port_names(const sl_port *ports) {
    for (const sl_port *port = ports; port && port->name; port++)
        printf("%s %s%s%s", port == ports ? "" : ",", port->name,
               port->flags & SL_PORT_MANY ? "..." : "",
               port->flags & SL_PORT_OPTIONAL ? " (optional)" : "");
}

static void print_ports(const char *title, const sl_port *ports) {
    if (sl_port_count(ports) == 0) return;
    printf("  %s:", title);
    print_port_names(ports);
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

static unsigned data_types(const sl_port *inputs) {
    for (const sl_port *port = inputs; port && port->name; port++)
        if (port->flags & SL_PORT_T) return port->types;
    return sl_port_count(inputs) ? inputs[0].types : 0;
}

static void print_types(unsigned all) {
    static const struct {
        unsigned types;
        const char *name;
    } sets[] = {{SL_ANY_TYPE, "any"}, {SL_NUMBERS, "numbers"}, {SL_FLOATS, "floats"}};
    unsigned left = all;
    for (size_t i = 0; i < SL_COUNT_OF(sets) && left == all; i++) {
        if (sets[i].types & ~all) continue;
        printf(" %s", sets[i].name);
        left &= ~sets[i].types;
    }
    for (; left; left &= left - 1)
        printf("%s %s", left == all ? "" : ",", sl_dtype_name((sl_dtype)__builtin_ctz(left)));
}

static void print_row(const sl_op *op) {
    printf("| `%s` | %s |", op->name, op->onnx ? op->onnx : "");
    print_port_names(op->inputs);
    printf(" |");
    print_types(data_types(op->inputs));
    printf(" |");
    for (const sl_attribute *attribute = op->attributes; attribute && attribute->name; attribute++)
        printf("%s `%s` (%s)", attribute == op->attributes ? "" : ",", attribute->name,
               preset_text(attribute).text);
    printf(" |");
    print_port_names(op->outputs);
    printf(" | ");
    for (const char *at = op->summary; *at; at++)
        printf("%s%c", strchr("|*<", *at) ? "\\" : "", *at);
    printf(" |\n");
}

/* The operator whose name follows `name` in the alphabet, or NULL. */
static const sl_op *op_after(const char *name) {
    const sl_op *next = NULL, *op;
    for (size_t i = 0; (op = sl_cli_op_at(i)); i++)
        if (strcmp(op->name, name) > 0 && (!next || strcmp(op->name, next->name) < 0)) next = op;
    return next;
}

static const char page_head[] =
    "# Operators\n\n"
    "What a [pipeline file](pipelines.md) can name and an [ONNX model](onnx.md) can use.\n"
    "`sluice ops NAME` explains each attribute. `sluice ops --markdown` prints this page.\n\n"
    "Types are those of the data: `floats` are `float32`, `float16`, `bfloat16` and `float64`;\n"
    "`numbers` adds `int8` to `int64` and `uint8`; `any` adds `bool`, `string` and `bytes`.\n"
    "In an ONNX model, whatever takes `float32` takes the 16-bit floats too. An input that\n"
    "decides the result's shape, such as `k` or `axes`, can also be written as a key.\n\n"
    "| Operator | ONNX | Inputs | Types | Attributes (default) | Outputs | Meaning |\n"
    "|---|---|---|---|---|---|---|\n";

static int print_page(void) {
    fputs(page_head, stdout);
    for (const sl_op *op = op_after(""); op; op = op_after(op->name)) print_row(op);
    printf("\nThese ONNX operators are translated into those above:");
    const char *type, *separator = "";
    for (size_t i = 0; (type = sl_onnx_adapted_at(i)); i++) {
        if (sl_op_for_onnx(type)) continue;
        printf("%s %s", separator, type);
        separator = ",";
    }
    printf(".\n");
    return SL_EXIT_DONE;
}

static int ops(const sl_invocation *call) {
    if (((const settings *)call->settings)->markdown)
        return call->operands.count ? sl_cli_wrong("--markdown lists every operator; name none")
                                    : print_page();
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
    .usage = "[OPERATOR | --markdown]",
    .summary = "Print the operator reference",
    .max_operands = 1,
    .flags = (const sl_flag[]){{"markdown", SL_FLAG_SWITCH, offsetof(settings, markdown),
                                .summary = "print the manual's table of all operators"},
                               {0}},
    .settings_size = sizeof(settings),
    .main = ops,
};
