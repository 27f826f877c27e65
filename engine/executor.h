/* The sequential executor: runs a list of nodes one after another on the calling thread. */
#pragma once

#include "engine/graph.h"
#include "engine/stopwatch.h"

/* A run of a graph's nodes, with the values that enter and leave it. */
typedef struct {
    SL_ARRAY(sl_node *) nodes;
    SL_ARRAY(sl_value *) inputs, outputs;
} sl_span;

/* All of a graph, with its inputs and outputs in order; false if memory ran out. */
bool sl_span_init_whole(sl_span *span, const sl_graph *graph);
void sl_span_deinit(sl_span *span);

/* Prepared nodes and the plan of their arena. Immutable; borrows the graph and the span. */
typedef struct sl_program sl_program;
/* An sl_frame is one replica of a program: its arena, scratch and caches. One thread uses it at a
 * time. */

sl_code sl_program_create(const sl_graph *graph, const sl_span *span, sl_program **out_program,
                          sl_status *st);
/* The same for a graph that will only ever run as this program: each constant is freed as soon as
 * all its readers have packed it, so that loading never holds a model twice. */
sl_code sl_program_create_consuming(sl_graph *graph, const sl_span *span, sl_program **out_program,
                                    sl_status *st);
void sl_program_destroy(sl_program *program);
/* Shows the constants that it reads, packed or not. */
void sl_program_each_weight(const sl_program *program, sl_buffer_visitor *visit, void *context);
/* The arena's size when the symbols have these values. Unknown sizes count as 0. */
int64_t sl_program_arena_bytes(const sl_program *program, sl_symbol_lookup *lookup, void *context);

/* A run that needs more than limit_bytes of working memory fails with SL_TOO_LARGE. */
sl_frame *sl_frame_create(const sl_program *program, int64_t limit_bytes);
void sl_frame_destroy(sl_frame *frame);

/* Runs the program on in[], with a team of `threads`. The caller releases out[], which never points
 * into the arena. On failure out[] is absent and the error names the node. tally may be NULL. */
sl_code sl_frame_run(sl_frame *frame, const sl_tensor in[], sl_tensor out[], int threads,
                     sl_tally *tally, sl_status *st);

/* The same for the run of an operator that owns a subgraph, on the call's team. The two frames
 * share the outer one's limit on memory. */
sl_code sl_frame_run_inside(sl_frame *frame, const sl_call *call, const sl_tensor in[],
                            sl_tensor out[]);

/* Sets what the nodes of later runs get as call->carry. */
void sl_frame_set_carry(sl_frame *frame, sl_carry *carry);
/* Sets where later runs add their nodes' times; NULL for nowhere. */
void sl_frame_set_stopwatch(sl_frame *frame, sl_stopwatch *stopwatch);

/* Runs a whole graph once, as it stands: the reference for planned graphs. */
sl_code sl_graph_run(const sl_graph *graph, const sl_tensor in[], sl_tensor out[], int threads,
                     sl_status *st);

/* Fails as SL_TOO_LARGE if a batch needs more than its limit, in the same words on every device. */
sl_code sl_check_working_memory(int64_t bytes, int64_t limit_bytes, sl_status *st);
