#include "scheduler/flight.h"

#include <string.h>

#include "engine/alloc.h"
#include "engine/rows.h"
#include "scheduler/stream.h"

static size_t piece_count(const sl_flight *flight) {
    return (size_t)flight->part_count * flight->request->plan->graph->outputs.count;
}

static size_t part_bytes(const sl_plan *plan) {
    return sizeof(sl_part) + (size_t)plan->slot_count * sizeof(sl_tensor) +
           plan->graph->spaces.count * sizeof(int64_t);
}

/* It lies in the flight's own block, so that most requests need no other, and no worker frees what
 * the loop allocated. */
static sl_part *first_part(sl_flight *flight) {
    return (sl_part *)(flight->memories + flight->request->plan->memory_count);
}

sl_flight *sl_flight_create(sl_request *request) {
    size_t memory_bytes = (size_t)request->plan->memory_count * sizeof(sl_memory);
    size_t bytes = sizeof(sl_flight) + memory_bytes + part_bytes(request->plan);
    sl_flight *flight = sl_alloc(bytes);
    if (!flight) return NULL;
    memset(flight, 0, offsetof(sl_flight, failure.text) + 1);
    memset(flight + 1, 0, memory_bytes);
    flight->memories = (sl_memory *)(flight + 1);
    int64_t part_rows = request->plan->part_rows;
    flight->request = request;
    flight->part_count =
        part_rows && request->rows > part_rows ? (request->rows - 1) / part_rows + 1 : 1;
    atomic_init(&flight->unfinished, flight->part_count);
    request->bytes = sl_dim_add(NULL, request->bytes, request->plan->stream_bytes);
    request->bytes = sl_dim_add(NULL, request->bytes,
                                (int64_t)(bytes + piece_count(flight) * sizeof(sl_tensor)));
    request->flight = flight;
    return flight;
}

static void release_pieces(sl_flight *flight) {
    for (size_t i = 0; flight->pieces && i < piece_count(flight); i++)
        sl_tensor_release(&flight->pieces[i]);
    sl_free(flight->pieces);
    flight->pieces = NULL;
}

static void release_results(sl_flight *flight) {
    release_pieces(flight);
    for (int i = 0; i < flight->request->plan->memory_count; i++)
        sl_memory_assign(&flight->memories[i], &(sl_memory){0});
}

void sl_flight_rewind(sl_flight *flight) {
    sl_request *request = flight->request;
    release_results(flight);
    for (size_t i = 0; i < request->plan->graph->outputs.count; i++)
        sl_tensor_release(&request->outputs[i]);
    sl_buffer_release(request->encoded);
    request->encoded = NULL;
    atomic_store(&flight->unfinished, flight->part_count);
    atomic_store(&flight->stopped, false);
    atomic_store(&flight->reached, 0);
    flight->failure.code = SL_OK;
    flight->parts_sent = 0;
    flight->begun = flight->landed = false;
}

void sl_flight_destroy(sl_flight *flight) {
    release_results(flight);
    sl_request_destroy(flight->request);
    sl_free(flight);
}

void sl_flight_stop(sl_flight *flight, const sl_status *why) {
    if (!atomic_exchange(&flight->stopped, true) && why) flight->failure = *why;
}

static void destroy_part(sl_part *part) {
    for (int i = 0; i < part->flight->request->plan->slot_count; i++)
        sl_buffer_release(part->slots[i].buffer);
    if (part->index > 0) sl_free(part);
}

static sl_code fill_part(sl_flight *flight, sl_part *part, sl_status *st) {
    const sl_request *request = flight->request;
    const sl_plan *plan = request->plan;
    bool cut = flight->part_count > 1;
    if (cut && !flight->pieces) flight->pieces = sl_calloc(piece_count(flight), sizeof(sl_tensor));
    if (cut && !flight->pieces) return sl_no_memory(st);
    int64_t first = part->index * plan->part_rows;
    part->rows = cut ? SL_MIN(plan->part_rows, request->rows - first) : request->rows;
    for (size_t i = 0; i < plan->graph->inputs.count; i++) {
        int axis = plan->graph->inputs.items[i].value->row_axis;
        if (cut && axis != SL_NO_ROWS && request->inputs[i].dtype != SL_NONE)
            SL_TRY(sl_rows_cut(&request->inputs[i], axis, first, part->rows, &part->slots[i], st));
        else
            part->slots[i] = sl_tensor_share(&request->inputs[i]);
    }
    return SL_OK;
}

static sl_part *create_part(sl_flight *flight, uint64_t turn) {
    const sl_plan *plan = flight->request->plan;
    sl_part *part = flight->parts_sent ? sl_alloc(part_bytes(plan)) : first_part(flight);
    if (!part) return NULL;
    memset(part, 0, part_bytes(plan));
    part->flight = flight;
    part->stream = flight->stream;
    part->index = flight->parts_sent;
    part->turn = turn;
    if (plan->graph->spaces.count > 1) part->counts = (int64_t *)(part->slots + plan->slot_count);
    return part;
}

sl_part *sl_flight_next_part(sl_flight *flight, uint64_t turn) {
    sl_status st;
    if (sl_flight_stopped(flight)) return NULL;
    sl_part *part = create_part(flight, turn);
    if ((part ? fill_part(flight, part, &st) : sl_no_memory(&st)) == SL_OK) {
        if (part->counts) part->counts[0] = part->rows;
        flight->parts_sent++;
        return part;
    }
    if (part) destroy_part(part);
    sl_flight_stop(flight, &st);
    return NULL;
}

bool sl_flight_finish_parts(sl_flight *flight, int64_t count) {
    return atomic_fetch_sub_explicit(&flight->unfinished, count, memory_order_acq_rel) == count;
}

static sl_code join_pieces(sl_flight *flight, size_t output, sl_status *st) {
    const sl_tensor *pieces = flight->pieces + output * (size_t)flight->part_count;
    int axis = flight->request->plan->graph->outputs.items[output].value->row_axis;
    if (axis == SL_NO_ROWS || pieces->dtype == SL_NONE) {
        flight->request->outputs[output] = sl_tensor_share(pieces);
        return SL_OK;
    }
    const sl_tensor **list = sl_calloc((size_t)flight->part_count, sizeof(sl_tensor *));
    if (!list) return sl_no_memory(st);
    for (int64_t i = 0; i < flight->part_count; i++) list[i] = &pieces[i];
    sl_code code =
        sl_rows_join(list, (size_t)flight->part_count, axis, &flight->request->outputs[output], st);
    sl_free(list);
    return code;
}

static sl_code make_dense(sl_tensor *output, sl_status *st) {
    if (output->layout != SL_RAGGED) return SL_OK;
    sl_tensor padded = sl_tensor_shaped(output->dtype, output->rank, output->shape);
    SL_TRY(sl_tensor_allocate(&padded, st));
    sl_tensor_pad(padded.data, output);
    sl_tensor_release(output);
    *output = padded;
    return SL_OK;
}

static sl_code assemble(sl_flight *flight, sl_status *st) {
    sl_request *request = flight->request;
    for (size_t i = 0; i < request->plan->graph->outputs.count; i++) {
        if (flight->pieces) SL_TRY(join_pieces(flight, i, st));
        SL_TRY(make_dense(&request->outputs[i], st));
    }
    release_pieces(flight);
    return request->encode ? request->encode(request, st) : SL_OK;
}

sl_flight *sl_part_finish(sl_part *part) {
    sl_status st;
    sl_flight *flight = part->flight;
    sl_request *request = flight->request;
    for (size_t i = 0; i < request->plan->graph->outputs.count && !sl_flight_stopped(flight); i++) {
        sl_tensor *kept =
            flight->pieces ? &flight->pieces[i * (size_t)flight->part_count + (size_t)part->index]
                           : &request->outputs[i];
        if (request->wanted[i])
            *kept = sl_tensor_share(&part->slots[request->plan->output_slots[i]]);
    }
    if (part->stream) atomic_fetch_sub(&part->stream->parts_out, 1);
    destroy_part(part);
    if (!sl_flight_finish_parts(flight, 1)) return NULL;
    if (!sl_flight_stopped(flight) && assemble(flight, &st) != SL_OK) sl_flight_stop(flight, &st);
    return flight;
}
