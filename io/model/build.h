/* What the parts of the folder loader share while they add nodes. */
#pragma once

#include "io/model/folder.h"
#include "io/model/layout.h"
#include "io/onnx/import.h"

typedef struct {
    sl_graph *graph;
    const sl_model_use *use;
    const sl_model_settings *settings;
    sl_folder folder;
    sl_folder_layout layout;
    const sl_onnx_ports *ports;
    sl_node *tokenize;
    sl_value **results; /* one for each of the ONNX model's outputs */
} sl_model_build;

/* An attribute to set. A list of them ends with a zeroed one. */
typedef struct {
    const char *name;
    int64_t integer;
    const char *text; /* lives as long as the graph */
} sl_model_attr;

/* Appends a node and gives its first output. It gives NULL after reporting a problem, and also if
 * any input is NULL, so a chain of calls needs one check, at its end. `attrs` may be NULL. */
sl_value *sl_model_add(const sl_model_build *build, const sl_op *op, const char *name,
                       sl_value *const inputs[], int input_count, const sl_model_attr attrs[]);
/* A copy of `tensor` as a constant, or one int64 without axes; NULL after reporting. */
sl_value *sl_model_constant(const sl_model_build *build, const char *name, const sl_tensor *tensor);
sl_value *sl_model_integer(const sl_model_build *build, const char *name, int64_t number);
sl_value *sl_model_no_memory(const sl_model_build *build); /* reports it and gives NULL */
/* The value itself if it has that type, else a cast of it. */
sl_value *sl_model_cast(const sl_model_build *build, sl_value *value, const char *name,
                        sl_dtype dtype);
/* The value for one of the ONNX model's inputs, from the tokenizer; NULL after reporting. */
sl_value *sl_model_feed(const sl_model_build *build, const sl_onnx_input *input);

/* card.c: fills the graph's card, if this model is the first to read its input `text`. */
sl_code sl_model_fill_card(const sl_model_build *build);

/* checkpoint.c: appends the model of a folder that has no ONNX file, and gives its output. */
sl_code sl_model_add_checkpoint(const sl_model_build *build, sl_terminal *out_result);

/* The index of the ONNX model's output of that name, or -1. */
int sl_model_find_output(const sl_model_build *build, const char *name);
/* The width of the hidden states as config.json states it, or -1. */
int64_t sl_model_hidden_size(const sl_model_build *build);

/* What turns one of the ONNX model's outputs into the folder's. Each head is one file. */
typedef struct {
    int (*find)(const sl_model_build *build); /* the index of the output that it reads, or -1 */
    sl_code (*add)(const sl_model_build *build, sl_value *result, sl_model_outputs *out_outputs);
} sl_model_head;

extern const sl_model_head sl_classifier_head, sl_embedding_head;

/* classifier.c: for logits of two axes, whose second has `count` entries. The two that give a value
 * give NULL after reporting. */
sl_code sl_model_check_logits(const sl_model_build *build, const sl_value *logits);
sl_value *sl_model_add_scores(const sl_model_build *build, sl_value *logits, int64_t count);
sl_value *sl_model_label_table(const sl_model_build *build, sl_dim count);

/* images.c: the value for the ONNX model's input, or with NULL for a built-in file's; NULL after
 * reporting. And the head that reads the model's results. */
sl_value *sl_model_add_pixels(const sl_model_build *build, const sl_onnx_input *input);
sl_code sl_model_add_image_head(const sl_model_build *build, sl_model_outputs *out_outputs);
