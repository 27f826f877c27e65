#include "fusion/cost.h"
#include "fusion/passes.h"
#include "nodes/spatial/conv.h"

enum {
    /* As many as a product takes in one block of rows. More would read the weights no less often,
     * and push the activations out of the L2 cache. */
    TOKENS = 288,
    TEXTS = 128,
    SHORT_TEXT = 16, /* tokens */
    PARTS = 512,     /* in a queue: also the choice from which texts of one length are found */
    FEWEST_ROWS = 16,
    MOST_ROWS = 4096,
    SCAN_STREAMS = 32, /* that fit in one batch, however long their messages */
};

/* Other batches aim at this much work, by a rough guess: nobody waits long behind one, and cutting
 * a request costs little beside it. */
static const double batch_ns = 50e6, least_row_ns = 1;
/* One large image is hundreds of rows to a product, so a few repay reading the weights, and more
 * only push each other out of the caches. */
static const double image_batch_ns = 400e6;
/* A rate limit lets rows pass in steps no finer than this. */
static const double pace_step_ns = 10e6;

static double stage_row_ns(sl_graph *graph, const sl_stage *stage) {
    double ns = 0;
    SL_EACH (node, stage->span.nodes) {
        if ((*node)->out[0]->row_axis != SL_NO_ROWS || stage->total)
            ns += sl_guess_node_ns(graph, *node);
    }
    return ns;
}

/* A stage on an accelerator costs the cores only the hand-over. */
static double host_row_ns(sl_graph *graph, const sl_stage *stage) {
    return least_row_ns + (stage->device ? sl_guessed_round_trip_ns : stage_row_ns(graph, stage));
}

static bool convolves(const sl_stage *stage) {
    SL_EACH (node, stage->span.nodes) {
        if (sl_op_is_convolution((*node)->op)) return true;
    }
    return false;
}

static int64_t default_rows(sl_graph *graph, const sl_stage *stage) {
    /* Short texts must be able to fill the batch that a device asks for. */
    if (stage->ragged_input >= 0)
        return SL_MAX(TEXTS, stage->device ? stage->device->batch_tokens / SHORT_TEXT : 0);
    if (stage->light && stage->kind != SL_STAGE_BY_PART) return TEXTS;
    double ns = batch_ns / MOST_ROWS + stage_row_ns(graph, stage);
    int64_t rows = FEWEST_ROWS;
    while (rows < MOST_ROWS && (double)rows * ns < batch_ns) rows *= 2;
    while (rows > 1 && (double)rows * ns > image_batch_ns && convolves(stage)) rows /= 2;
    return rows;
}

/* In rows of the request. */
static int64_t part_rows(const sl_graph *graph, const sl_stage *stage) {
    if (stage->rows != SL_ROWS_FREE) return 0;
    /* Texts travel one by one, so that each finds mates of its own length. */
    int64_t rows = stage->ragged_input >= 0 ? 1 : stage->settings.max_rows;
    int space = stage->space;
    if (stage->kind == SL_STAGE_SCAN) rows = SL_MAX(rows / SCAN_STREAMS, 1);
    if (stage->kind == SL_STAGE_BY_PART)
        space = stage->span.nodes.items[stage->span.nodes.count - 1]->out[0]->row_space;
    if (stage->pace.row_ns > 0 && !stage->pace.drops)
        rows =
            SL_MIN(rows, SL_MAX(stage->pace.burst, (int64_t)(pace_step_ns / stage->pace.row_ns)));
    return sl_dim_mul(NULL, rows, graph->spaces.items[space].request_rows);
}

void sl_choose_batch_limits(sl_plan *plan) {
    plan->part_rows = INT64_MAX;
    SL_EACH (stage, plan->stages) {
        sl_group *settings = &stage->settings;
        if (!settings->max_rows) settings->max_rows = default_rows(plan->graph, stage);
        stage->guessed_ns = host_row_ns(plan->graph, stage) /
                            (double)plan->graph->spaces.items[stage->space].request_rows;
        if (!settings->max_tokens && stage->device)
            settings->max_tokens = stage->device->batch_tokens;
        if (!settings->max_tokens) settings->max_tokens = TOKENS;
        if (!settings->capacity) settings->capacity = PARTS;
        plan->part_rows = SL_MIN(plan->part_rows, part_rows(plan->graph, stage));
    }
}
