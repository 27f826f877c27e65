#include <inttypes.h>
#include <string.h>

#include "engine/alloc.h"
#include "nodes/text/ops.h"
#include "nodes/text/tokenizer.h"

enum { OUTPUT_COUNT = SL_TOKENIZE_OFFSETS + 1 };
enum { KEPT_TOKENS = 1 << 16 }; /* a replica gives back the memory of a larger batch */

typedef struct {
    sl_encoder encoder;
    SL_ARRAY(int64_t) row_offsets;
} workspace;

static void clear_workspace(workspace *work) {
    sl_encoder_deinit(&work->encoder);
    sl_free(work->row_offsets.items);
    *work = (workspace){0};
}

static void destroy_workspace(void *work) {
    if (work) clear_workspace(work);
    sl_free(work);
}

static sl_code check_texts(const sl_call *call) {
    const sl_tensor *text = call->in[SL_TOKENIZE_TEXT];
    if (!text) return sl_fail(call->st, SL_INVALID_INPUT, "the text is missing");
    if (text->rank != 1)
        return sl_fail(call->st, SL_INVALID_INPUT,
                       "the text has shape %s; expected one string per row",
                       sl_shape_text(call->symbols, text).text);
    for (int port = SL_TOKENIZE_PAIR; port <= SL_TOKENIZE_FLAGS; port++) {
        const sl_tensor *other = call->in[port];
        if (other &&
            (other->rank != 1 || sl_dim_differ(call->symbols, other->shape[0], text->shape[0])))
            return sl_fail(call->st, SL_INVALID_INPUT, "the %s shape %s; expected the text's, %s",
                           port == SL_TOKENIZE_PAIR ? "pair has" : "flags have",
                           sl_shape_text(call->symbols, other).text,
                           sl_shape_text(call->symbols, text).text);
    }
    return SL_OK;
}

static void set_shapes(sl_call *call, sl_dim longest, int64_t pad_id) {
    for (int port = 0; port < OUTPUT_COUNT; port++) {
        sl_tensor *out = call->out[port];
        out->dtype = SL_I64;
        out->rank = port == SL_TOKENIZE_OFFSETS ? 3 : 2;
        out->shape[0] = call->in[SL_TOKENIZE_TEXT]->shape[0];
        out->shape[1] = longest;
        if (port == SL_TOKENIZE_OFFSETS) out->shape[2] = 2;
        out->fill = port == SL_TOKENIZE_IDS ? pad_id : 0;
    }
}

static sl_code tokenize_reshape(sl_call *call) {
    SL_TRY(check_texts(call));
    int64_t max_tokens = call->attr[SL_TOKENIZE_MAX_TOKENS].integer;
    if (max_tokens < 1)
        return sl_fail(call->st, SL_INVALID_INPUT, "max_tokens is %" PRId64 "; expected 1 or more",
                       max_tokens);
    set_shapes(call, sl_dim_fresh(call->symbols, "tokens"), 0);
    return SL_OK;
}

static int tokenize_map_axis(const sl_call *call, int input, int axis) {
    (void)call, (void)input;
    return axis == 0 ? 0 : SL_AXIS_MIXED;
}

/* What a graph knows of its nodes' tokenizers, which their programs own. */
typedef struct {
    const sl_node *node;
    const sl_tokenizer *tokenizer;
} listing;
typedef SL_ARRAY(listing) directory;

static void destroy_directory(void *listings) {
    sl_free(((directory *)listings)->items);
    sl_free(listings);
}

static bool list_tokenizer(sl_call *call) {
    void **local = sl_call_local(call, &sl_op_tokenize, destroy_directory);
    if (local && !*local) *local = sl_calloc(1, sizeof(directory));
    return local && *local &&
           sl_array_push((directory *)*local, ((listing){call->node, call->state}));
}

const sl_tokenizer *sl_tokenizer_of(const sl_graph *graph, const sl_node *node) {
    const directory *listings = sl_locals_find(&graph->prepared, &sl_op_tokenize);
    for (size_t i = 0; listings && i < listings->count; i++)
        if (listings->items[i].node == node) return listings->items[i].tokenizer;
    return NULL;
}

static sl_code tokenize_prepare(sl_call *call) {
    sl_tokenizer *tokenizer;
    SL_TRY(sl_tokenizer_load(call->attr[SL_TOKENIZE_FILE].text,
                             call->attr[SL_TOKENIZE_LOWERCASE].integer, &tokenizer, call->st));
    call->state = tokenizer;
    size_t specials = sl_tokenizer_specials(tokenizer, false);
    if (call->in[SL_TOKENIZE_PAIR])
        specials = SL_MAX(specials, sl_tokenizer_specials(tokenizer, true));
    int64_t max_tokens = call->attr[SL_TOKENIZE_MAX_TOKENS].integer;
    if (max_tokens <= (int64_t)specials)
        return sl_fail(call->st, SL_INVALID_INPUT,
                       "max_tokens is %" PRId64
                       ", which leaves no room for text beside the %zu special tokens",
                       max_tokens, specials);
    return !call->locals || list_tokenizer(call) ? SL_OK : sl_no_memory(call->st);
}

static void tokenize_destroy(void *tokenizer) { sl_tokenizer_destroy(tokenizer); }

static sl_code encode_rows(sl_call *call, workspace *work) {
    const sl_tokenizer *tokenizer = call->state;
    const sl_string *texts = call->in[SL_TOKENIZE_TEXT]->data;
    const sl_string *pairs = call->in[SL_TOKENIZE_PAIR] ? call->in[SL_TOKENIZE_PAIR]->data : NULL;
    const uint8_t *flags = call->in[SL_TOKENIZE_FLAGS] ? call->in[SL_TOKENIZE_FLAGS]->data : NULL;
    size_t rows = (size_t)call->in[SL_TOKENIZE_TEXT]->shape[0];
    if (!sl_array_reserve(&work->row_offsets, rows + 1)) return sl_no_memory(call->st);
    int64_t *offsets = work->row_offsets.items, longest = 0;
    work->encoder.tokens.count = work->encoder.truncated = 0;
    offsets[0] = 0;
    for (size_t row = 0; row < rows; row++) {
        unsigned bits = flags ? flags[row] : 0;
        SL_TRY(sl_encode(&work->encoder, tokenizer, texts[row],
                         pairs && !(bits & SL_TOKENIZE_NO_PAIR) ? &pairs[row] : NULL,
                         (size_t)call->attr[SL_TOKENIZE_MAX_TOKENS].integer,
                         bits & SL_TOKENIZE_KEEP_END, call->st));
        offsets[row + 1] = (int64_t)work->encoder.tokens.count;
        longest = SL_MAX(longest, offsets[row + 1] - offsets[row]);
    }
    set_shapes(call, longest, tokenizer->pad_id);
    return SL_OK;
}

static sl_code write_outputs(sl_call *call, const workspace *work) {
    const sl_tokens *tokens = &work->encoder.tokens;
    int64_t *data[OUTPUT_COUNT];
    for (int port = 0; port < OUTPUT_COUNT; port++) {
        sl_tensor *out = call->out[port];
        int64_t *offsets;
        SL_TRY(sl_tensor_allocate_ragged(out, (int64_t)tokens->count, &offsets, call->st));
        memcpy(offsets, work->row_offsets.items, (size_t)(out->shape[0] + 1) * sizeof *offsets);
        data[port] = out->data;
    }
    for (size_t i = 0; i < tokens->count; i++) {
        const sl_token *token = &tokens->items[i];
        data[SL_TOKENIZE_IDS][i] = token->id;
        data[SL_TOKENIZE_MASK][i] = 1;
        data[SL_TOKENIZE_TYPES][i] = token->type;
        data[SL_TOKENIZE_OFFSETS][2 * i] = token->start;
        data[SL_TOKENIZE_OFFSETS][2 * i + 1] = token->end;
    }
    if (call->tally) {
        call->tally->tokens += tokens->count;
        call->tally->truncated += work->encoder.truncated;
    }
    return SL_OK;
}

static sl_code tokenize_run(sl_call *call) {
    SL_TRY(check_texts(call));
    void **local = sl_call_local(call, &sl_op_tokenize, destroy_workspace);
    if (local && !*local) *local = sl_calloc(1, sizeof(workspace));
    if (!local || !*local) return sl_no_memory(call->st);
    workspace *work = *local;
    sl_code code = encode_rows(call, work);
    if (code == SL_OK) code = write_outputs(call, work);
    const sl_encoder *encoder = &work->encoder;
    size_t longest = SL_MAX(encoder->scans[0].most_waiting, encoder->scans[1].most_waiting);
    if (SL_MAX(encoder->tokens.capacity, longest) > KEPT_TOKENS) clear_workspace(work);
    return code;
}

static const sl_port inputs[] = {
    [SL_TOKENIZE_TEXT] = {"text", SL_TYPE(SL_STRING)},
    [SL_TOKENIZE_PAIR] = {"pair", SL_TYPE(SL_STRING), SL_PORT_OPTIONAL},
    [SL_TOKENIZE_FLAGS] = {"flags", SL_TYPE(SL_U8), SL_PORT_OPTIONAL},
    {0},
};

static const sl_port outputs[] = {
    [SL_TOKENIZE_IDS] = {"input_ids", SL_TYPE(SL_I64), SL_PORT_RAGGED},
    [SL_TOKENIZE_MASK] = {"attention_mask", SL_TYPE(SL_I64), SL_PORT_RAGGED},
    [SL_TOKENIZE_TYPES] = {"token_type_ids", SL_TYPE(SL_I64), SL_PORT_RAGGED},
    [SL_TOKENIZE_OFFSETS] = {"offsets", SL_TYPE(SL_I64), SL_PORT_RAGGED},
    {0},
};

static const sl_attribute attributes[] = {
    [SL_TOKENIZE_FILE] = {"tokenizer", SL_ATTR_PATH, "A tokenizer.json, vocab.txt or vocab.json.",
                          .required = true},
    [SL_TOKENIZE_MAX_TOKENS] = {"max_tokens",
                                SL_ATTR_INTEGER,
                                "Longer texts are cut to this many tokens, special ones included.",
                                {.integer = 512}},
    [SL_TOKENIZE_LOWERCASE] = {"lowercase", SL_ATTR_BOOL,
                               "Put the text in lower case before the file's own steps."},
    {0},
};

const sl_op sl_op_tokenize = {
    .name = "tokenize",
    .summary = "Turns texts, or pairs of texts, into a model's token ids.",
    .inputs = inputs,
    .outputs = outputs,
    .attributes = attributes,
    .flags = SL_OP_ALLOCATES,
    .reshape = tokenize_reshape,
    .map_axis = tokenize_map_axis,
    .prepare = tokenize_prepare,
    .destroy = tokenize_destroy,
    .run = tokenize_run,
};
