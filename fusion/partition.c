/* Decides which nodes run on an accelerator. */
#include "engine/alloc.h"
#include "fusion/cost.h"
#include "fusion/edit.h"
#include "fusion/passes.h"
#include "fusion/scans.h"
#include "fusion/waves.h"
#include "nodes/stream/ops.h"

sl_code sl_assign_devices(sl_graph *graph, const sl_planner_settings *settings, sl_status *st) {
    const sl_device *device = NULL;
    SL_EACH_NODE (node, graph) {
        if (!device || node->group != node->previous->group)
            SL_TRY(settings->find_device(settings->context, node->group, &device, st));
        node->device = device->bridges ? device : NULL;
    }
    return SL_OK;
}

/* These only mark a scan's borders, and run nowhere. */
static bool marks_state(const sl_node *node) {
    return node->op == &sl_op_recall || node->op == &sl_op_remember;
}

/* False for a reason that is NULL, for no memory. */
static bool keep_on_cpu(sl_node *node, const char *reason) {
    if (!node->device) return true;
    node->device = NULL;
    node->declined = reason;
    return reason != NULL;
}

static bool runs_on_host(const sl_node *node) {
    const sl_bridge *bridge = node->device ? sl_device_bridge(node->device, node->op) : NULL;
    return bridge && bridge->on_host;
}

static bool keep_operands_on_host(sl_graph *graph, const sl_node *node) {
    for (int i = 0; i < node->in_count; i++) {
        sl_node *producer = node->in[i] ? node->in[i]->producer : NULL;
        if (producer && sl_nodes_are_together(producer, node) && !runs_on_host(producer) &&
            !keep_on_cpu(
                producer,
                sl_region_format(&graph->region, "'%s' needs its result on the host", node->name)))
            return false;
    }
    return true;
}

/* Glue waits on the CPU, where it holds up no wave, until it joins its reader. */
static bool decline_unsupported(sl_graph *graph) {
    SL_EACH_NODE (node, graph) {
        sl_text reason;
        if (sl_node_is_glue(node) || marks_state(node)) node->device = NULL;
        if (node->device && !sl_device_supports(node->device, node, &reason) &&
            !keep_on_cpu(node, sl_region_format(&graph->region, "%s", reason.text)))
            return false;
        if (runs_on_host(node) && !keep_operands_on_host(graph, node)) return false;
    }
    return true;
}

typedef struct {
    sl_node *first, *end;
    double work_ns, transfer_ns;
} wave;

typedef SL_ARRAY(wave) wave_list;

static bool leaves_wave(const sl_value *value, const int marks[]) {
    SL_EACH (reader, value->readers) {
        if (marks[(*reader)->out[0]->id] != marks[value->id]) return true;
    }
    return value->exported;
}

/* marks[] has, for each value, the number of the last wave that made it or counted it. */
static wave weigh_wave(sl_graph *graph, sl_node *first, int marks[], int number) {
    wave w = {first, first, .transfer_ns = sl_guessed_round_trip_ns};
    for (; w.end && sl_nodes_are_together(w.end, first); w.end = w.end->next)
        for (int i = 0; i < w.end->out_count; i++) marks[w.end->out[i]->id] = number;
    for (const sl_node *node = first; node != w.end; node = node->next) {
        w.work_ns += sl_guess_node_ns(graph, node);
        for (int i = 0; i < node->out_count; i++)
            if (leaves_wave(node->out[i], marks))
                w.transfer_ns += sl_guess_transfer_ns(graph, node->out[i]);
        for (int i = 0; i < node->in_count; i++) {
            const sl_value *operand = node->in[i];
            if (!operand || operand->tensor.data || marks[operand->id] == number) continue;
            marks[operand->id] = number;
            w.transfer_ns += sl_guess_transfer_ns(graph, operand);
        }
    }
    return w;
}

/* All but those whose group names the device. */
static bool list_unplaced_waves(sl_graph *graph, wave_list *waves) {
    int *marks = sl_calloc(graph->values.count, sizeof(int));
    bool listed = marks;
    for (sl_node *node = graph->first; listed && node;) {
        if (!node->device || (node->group && node->group->device)) {
            node = node->next;
            continue;
        }
        wave w = weigh_wave(graph, node, marks, (int)waves->count + 1);
        listed = sl_array_push(waves, w);
        node = w.end;
    }
    sl_free(marks);
    return listed;
}

/* The most that a wave can save is all of its time on the CPU. The heaviest goes in any case, since
 * the user asked for the device. */
static bool decline_costly(sl_graph *graph) {
    wave_list waves = {0};
    bool listed = list_unplaced_waves(graph, &waves);
    const wave *heaviest = waves.items;
    SL_EACH (w, waves) {
        if (w->work_ns > heaviest->work_ns) heaviest = w;
    }
    SL_EACH (w, waves) {
        if (w == heaviest || w->work_ns > w->transfer_ns) continue;
        for (sl_node *node = w->first; node != w->end; node = node->next)
            keep_on_cpu(node, "the transfers would cost more than the work; a group's `device` "
                              "overrules that");
    }
    sl_free(waves.items);
    return listed;
}

/* A scan is one stage, so it goes whole or not at all. */
static bool unite_scan(sl_graph *graph, const sl_sorted_node scan[], size_t count) {
    const sl_node *stays = NULL;
    for (size_t i = 0; !stays && i < count; i++) {
        const sl_node *node = scan[i].node;
        if (!node->device && !marks_state(node) && !sl_node_is_glue(node)) stays = node;
    }
    if (!stays) return true;
    const char *reason =
        sl_region_format(&graph->region, "it is on a state's cycle with '%s'", stays->name);
    for (size_t i = 0; reason && i < count; i++) keep_on_cpu(scan[i].node, reason);
    return reason != NULL;
}

static sl_code unite_scans(sl_graph *graph, sl_status *st) {
    sl_sorted_nodes nodes = {0};
    sl_code code = sl_sort_around_scans(graph, &nodes, st);
    for (size_t first = 0, end; code == SL_OK && first < nodes.count; first = end) {
        const sl_sorted_node *all = nodes.items;
        for (end = first + 1;
             end < nodes.count && all[end].in_scan && all[end].states == all[first].states;)
            end++;
        if (all[first].in_scan && !unite_scan(graph, all + first, end - first))
            code = sl_no_memory(st);
    }
    sl_free(nodes.items);
    return code;
}

static bool wants_accelerator(const sl_graph *graph) {
    SL_EACH_NODE (node, graph) {
        if (node->device) return true;
    }
    return false;
}

sl_code sl_partition(sl_graph *graph, bool *out_declined, sl_status *st) {
    *out_declined = false;
    if (!wants_accelerator(graph)) return SL_OK;
    if (!decline_unsupported(graph)) return sl_no_memory(st);
    SL_TRY(unite_scans(graph, st));
    if (!sl_order_in_waves(graph) || !decline_costly(graph)) return sl_no_memory(st);
    SL_TRY(unite_scans(graph, st));
    SL_EACH_NODE (node, graph) {
        if (sl_node_is_glue(node) && node->out[0]->readers.count)
            node->device = node->out[0]->readers.items[0]->device;
        *out_declined |= node->declined != NULL;
    }
    return SL_OK;
}
