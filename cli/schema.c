/* sluice schema: the JSON Schema of pipeline files. The loader keeps the keys of these sections to
 * itself, so tests/cli/test_schema.py asks it for them and compares. */
#include "cli/schema.h"

#include "cli/command.h"
#include "io/files/reader.h"

#define SYMBOL "^([A-Za-z_]|[^\\x00-\\x7f])([A-Za-z0-9_]|[^\\x00-\\x7f])*$"

static json_t *text(void) { return sl_schema_ref("text"); }
static json_t *flag(void) { return sl_schema_ref("bool"); }
static json_t *positive(void) { return sl_schema_range(1, INT32_MAX); }

static json_t *spelt(const char *pattern) {
    return json_pack("{s:s, s:s++}", "type", "string", "pattern", pattern, "|", SL_SCHEMA_VARIABLE);
}

/* To YAML, a name such as `on` or `n` may be a bool. */
static json_t *shape(int64_t least) {
    json_t *name = sl_schema_set(spelt(SYMBOL), "type", json_pack("[ss]", "string", "boolean"));
    json_t *list = sl_schema_list(sl_schema_either(sl_schema_range(least, INT64_C(1) << 40), name));
    return sl_schema_set(list, "maxItems", json_integer(SL_MAX_RANK));
}

static json_t *parameter(void) {
    json_t *declared = SL_SCHEMA_RECORD(
        {"default", json_object(), "Its value where nothing else gives one."},
        {"env", text(), "An environment variable that gives it."},
        {"file", text(), "A JSON file that gives it, under `key`."},
        {"key", text(), "A key in `file`. A dot steps into a map or a list, as in depths.0."},
        {"path", flag(), "Whether the value is a path, relative to the file that wrote it."},
        {"choices", sl_schema_either(sl_schema_list(text()), sl_schema_ref("map")),
         "The values that are allowed. A map also says what each stands for."},
        {"otherwise", json_object(), "What a value that is not among `choices` stands for."});
    declared =
        sl_schema_demand(declared, json_pack("{s:{s:[s], s:[s], s:[s]}}", "dependencies", "file",
                                             "key", "key", "file", "otherwise", "choices"));
    return json_pack("{s:{s:s}, s:o}", "if", "type", "object", "then", declared);
}

static json_t *input(void) {
    return SL_SCHEMA_RECORD(
        {"dtype", sl_schema_ref("dtype"), "The type of its elements.", true},
        {"shape", sl_schema_either(shape(0), sl_schema_enum(json_pack("[s]", "any"))),
         "Sizes, and names for those that vary, such as [rows, 384]; `any` for any rank.", true},
        {"optional", flag(), "Whether requests may leave it out."},
        {"rows", flag(), "False says that a named first size is not the rows."},
        {"pcm", flag(), "Whether a float32 input also takes int16 samples."},
        {"sample_rate", positive(), "The rate in Hz that its sound must have."});
}

static json_t *constant(void) {
    json_t *record = SL_SCHEMA_RECORD(
        {"file", text(), "An .npy, .txt, .csv, .tsv, .jsonl or .safetensors file."},
        {"value", sl_schema_ref("literal"), "One value or nested lists, in the place of a file."},
        {"dtype", sl_schema_ref("dtype"),
         "The type of `value`, or of columns; else what the file must hold."},
        {"format",
         sl_schema_enum(json_pack("[ssssss]", "npy", "txt", "safetensors", "csv", "tsv", "jsonl")),
         "How to read the file, whatever its name ends in."},
        {"key", sl_schema_ref("names"),
         "The tensor of a safetensors file; of a list, the first that it has."},
        {"trim", flag(), "For text: takes white space off each line, and drops blank lines."},
        {"cast", sl_schema_dtype(SL_FLOATS), "A float type to convert the numbers to."},
        {"column", sl_schema_ref("names"), "The column or field to read, or a list of them."},
        {"delimiter", text(), "What parts the cells of a CSV file, such as ; or tab."},
        {"decimal", sl_schema_choice(sl_decimal_marks), "The decimal mark of a CSV file."},
        {"skip_lines", sl_schema_range(0, INT32_MAX), "The lines above a CSV file's header."},
        {"header", flag(), "False says that a CSV file's columns are called 1, 2, 3 and so on."},
        {"quotes", flag(), "False makes a quote in a CSV file a character like any other."});
    return sl_schema_demand(record, json_pack("{s:[{s:[s]}, {s:[s]}], s:{s:[s]}}", "oneOf",
                                              "required", "file", "required", "value",
                                              "dependencies", "value", "dtype"));
}

static json_t *state(void) {
    return SL_SCHEMA_RECORD(
        {"dtype", sl_schema_dtype(SL_ANY_TYPE & ~SL_TEXTS), "The type of its elements.", true},
        {"shape", shape(1), "Fixed sizes, and `rows` on any one axis.", true},
        {"initial", sl_schema_either(sl_schema_ref("literal"), sl_schema_ref("constant")),
         "Its value at a stream's first row; by default zeros."},
        {"next", text(), "The value that it takes for the next row.", true},
        {"rows_of", text(), "A value whose rows it follows."});
}

static json_t *cores(void) {
    json_t *one = sl_schema_either(sl_schema_range(0, SL_MAX_CORES - 1), spelt("^[-0-9, ]+$"));
    return sl_schema_either(one, sl_schema_list(sl_schema_ref("cores")));
}

json_t *sl_schema_duration(void) {
    return sl_schema_either(spelt("^[0-9.].*([sSmMhH]|[mM][iI][nN])$|^[0.]+ *$"),
                            json_pack("{s:i}", "const", 0));
}

static json_t *group(void) {
    json_t *batch =
        SL_SCHEMA_RECORD({"max_rows", positive(), "The most rows that it merges into a batch."},
                         {"max_tokens", positive(), "The most tokens that it merges into a batch."},
                         {"wait", sl_schema_duration(),
                          "How long it waits for a fuller batch, such as 250us or 2ms."});
    json_t *queue = SL_SCHEMA_RECORD(
        {"capacity", sl_schema_range(1, 1 << 20), "The length of the ring."},
        {"when_full", sl_schema_enum(json_pack("[sss]", "block", "reject", "drop_oldest")),
         "What happens to a request that finds no room."});
    return SL_SCHEMA_RECORD(
        {"device", text(), "As --device."},
        {"precision", sl_schema_choice(sl_precision_names), "As --precision."},
        {"fuse", flag(), "false runs its nodes as they were written, as --no-fuse does."},
        {"cores", sl_schema_ref("cores"), "The cores that it runs on, such as 0-3,8 or [0, 2]."},
        {"replicas", sl_schema_range(1, SL_MAX_CORES), "How many batches it may run at once."},
        {"batch", batch, "How requests are merged."}, {"queue", queue, "The ring before it."});
}

static json_t *at_least_one(json_t *value) {
    return sl_schema_demand(sl_schema_map(value), json_pack("{s:i}", "minProperties", 1));
}

static json_t *sections(void) {
    json_t *plugins = sl_schema_either(sl_schema_list(text()), json_pack("{s:s}", "type", "null"));
    return SL_SCHEMA_RECORD(
        {"version", sl_schema_enum(json_pack("[is]", 1, "1")), "The version of this format."},
        {"name", text(), "The name that clients use; by default the file's stem."},
        {"parameters", sl_schema_map(parameter()), "Values for ${NAME} in the rest of the file."},
        {"plugins", plugins, "Libraries that hold further operators."},
        {"inputs", at_least_one(input()), "What a request carries.", true},
        {"constants", sl_schema_map(sl_schema_ref("constant")), "Tensors that are loaded once."},
        {"state", sl_schema_map(state()), "Values that a stream carries from row to row."},
        {"nodes", sl_schema_map(sl_schema_ref("node")), "Operators, in any order, without cycles."},
        {"outputs", at_least_one(text()), "A value for each name in the reply.", true},
        {"groups", sl_schema_map(group()), "Where and how nodes run."},
        {"sources", sl_schema_map(sl_schema_source()), "What it reads by itself when served."},
        {"sinks", sl_schema_map(sl_schema_sink()), "Where the results of its sources go."});
}

/* Only a file with plugins can name an operator that the program lacks. */
static json_t *known_operators(void) {
    json_t *node = json_pack("{s:{s:o}}", "properties", "op", sl_schema_ref("operator"));
    return json_pack("{s:{s:[s]}, s:{s:{s:o}}}", "if", "required", "plugins", "else", "properties",
                     "nodes", sl_schema_map(node));
}

static int schema(const sl_invocation *call) {
    (void)call;
    json_t *definitions = sl_schema_values();
    definitions = sl_schema_set(definitions, "cores", cores());
    definitions = sl_schema_set(definitions, "constant", constant());
    definitions = sl_schema_set(definitions, "operator", sl_schema_operator_name());
    definitions = sl_schema_set(definitions, "node", sl_schema_node());
    json_t *whole = json_pack("{s:s, s:s}", "$schema", "http://json-schema.org/draft-07/schema#",
                              "title", "A Sluice pipeline");
    json_t *body = sl_schema_set(sl_schema_demand(sections(), known_operators()), "type",
                                 json_string("object"));
    body = sl_schema_set(body, "definitions", definitions);
    const bool built = json_object_update_new(whole, body) == 0;
    if (built) {
        json_dumpf(whole, stdout, JSON_INDENT(1) | JSON_REAL_PRECISION(15));
        printf("\n");
    }
    json_decref(whole);
    return built ? SL_EXIT_DONE : sl_cli_fail(&(sl_status){SL_NO_MEMORY, "out of memory"});
}

const sl_command sl_command_schema = {
    .name = "schema",
    .usage = "[> FILE]",
    .summary = "Print the JSON Schema of pipeline files, for editors",
    .main = schema,
};
