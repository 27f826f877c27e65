#include "fusion/edit.h"
#include "fusion/passes.h"
#include "nodes/text/ops.h"

static sl_code pad_operand(sl_graph *graph, sl_node *reader, int input, sl_status *st) {
    sl_value *ragged = reader->in[input];
    const char *name = sl_region_format(&graph->region, "%s.padded", ragged->name);
    sl_node *pad = sl_node_create_like(graph, reader, &sl_op_pad_ragged, name, &ragged, 1);
    if (!pad) return sl_no_memory(st);
    SL_TRY(sl_graph_insert(graph, pad, reader, 0, st));
    return sl_node_connect(reader, input, pad->out[0]) ? SL_OK : sl_no_memory(st);
}

sl_code sl_insert_padding(sl_graph *graph, sl_status *st) {
    SL_EACH_NODE (node, graph) {
        for (int i = 0; i < node->in_count; i++)
            if (node->in[i] && node->in[i]->tensor.layout == SL_RAGGED &&
                !(sl_port_at(node->op->inputs, i)->flags & SL_PORT_RAGGED))
                SL_TRY(pad_operand(graph, node, i, st));
    }
    return SL_OK;
}
