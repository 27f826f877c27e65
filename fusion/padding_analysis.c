/* Works out whether padding a batch of texts to its longest could change a shorter one's answer. */
#include "engine/infer.h"
#include "fusion/edit.h"
#include "fusion/match.h"
#include "fusion/mentions.h"
#include "fusion/passes.h"
#include "nodes/math/ops.h"
#include "nodes/nn/encoder.h"
#include "nodes/nn/ops.h"
#include "nodes/tensor/ops.h"
#include "nodes/text/ops.h"

static bool is_tokenizers_mask(const sl_value *value) {
    const sl_node *pad = value->producer;
    const sl_node *source = pad && pad->op == &sl_op_pad_ragged ? pad->in[0]->producer : NULL;
    return source && source->op == &sl_op_tokenize && source->out[SL_TOKENIZE_MASK] == pad->in[0];
}

/* A longer batch only adds entries after those that a shorter one has. */
static bool only_extends(const sl_node *node, int input) {
    if (sl_port_at(node->op->inputs, input)->flags & SL_PORT_SIZE) return true;
    if (node->op == &sl_op_range) return input == 1;
    return node->op == &sl_op_slice && input == 2 && sl_value_near(node->in[1], 0) &&
           (!node->in[4] || sl_value_near(node->in[4], 1));
}

static bool is_blind_to_padding(const sl_graph *graph, const sl_node *node, sl_dim length) {
    if (node->op == &sl_op_kept_tokens) return is_tokenizers_mask(node->in[0]);
    if (node->op == &sl_op_pool && is_tokenizers_mask(node->in[1])) return true;
    if (node->ignores_padding || sl_node_is_glue(node) || node->op == &sl_op_pack_tokens)
        return true;
    for (int i = 0; i < node->in_count; i++) {
        const sl_value *operand = node->in[i];
        if (!operand) continue;
        if (sl_contents_mention(graph, operand, length) && !only_extends(node, i)) return false;
        if (operand->tensor.rank == SL_UNKNOWN_RANK) return false;
        if (node->op == &sl_op_cum_sum && !node->attr[1].integer) continue; /* not in reverse */
        for (int axis = 0; axis < operand->tensor.rank; axis++)
            if (sl_dim_mentions(graph->symbols, operand->tensor.shape[axis], length) &&
                sl_node_map_axis(graph, node, i, axis) == SL_AXIS_MIXED)
                return false;
    }
    return true;
}

static const sl_node *shows_padding(const sl_graph *graph, const sl_stage *stage, sl_dim length) {
    SL_EACH (node, stage->span.nodes) {
        if (!is_blind_to_padding(graph, *node, length)) return *node;
    }
    SL_EACH (output, stage->span.outputs) {
        if ((*output)->tensor.layout != SL_RAGGED && (sl_shape_mentions(graph, *output, length) ||
                                                      sl_contents_mention(graph, *output, length)))
            return (*output)->producer;
    }
    return NULL;
}

/* Padding costs something where tokens are vectors, not ids. */
static bool pads_vectors(const sl_graph *graph, const sl_stage *stage, sl_dim length) {
    SL_EACH (node, stage->span.nodes) {
        const sl_value *y = (*node)->out[0];
        if (y->tensor.rank != 1 && y->tensor.rank != 2 && sl_shape_mentions(graph, y, length) &&
            sl_shape_mentions(graph, y, graph->spaces.items[stage->space].symbol))
            return true;
    }
    return false;
}

static void analyse_length(const sl_graph *graph, sl_stage *stage, sl_dim length) {
    const sl_node *reason =
        stage->rows == SL_ROWS_FREE ? shows_padding(graph, stage, length) : NULL;
    stage->pads |= pads_vectors(graph, stage, length);
    if (!reason) return;
    stage->rows = SL_ROWS_SAME_LENGTH;
    stage->tied_by = reason;
}

void sl_analyse_padding(sl_plan *plan) {
    SL_EACH (stage, plan->stages) {
        SL_EACH (node, stage->span.nodes) {
            if ((*node)->op == &sl_op_kept_tokens)
                stage->total = (*node)->out[SL_KEPT_PLACES]->tensor.shape[1];
        }
        stage->ragged_input = -1;
        for (size_t i = stage->span.inputs.count; i-- > 0;) {
            const sl_tensor *input = &stage->span.inputs.items[i]->tensor;
            if (input->layout != SL_RAGGED) continue;
            stage->ragged_input = (int)i;
            analyse_length(plan->graph, stage, input->shape[1]);
        }
    }
}
