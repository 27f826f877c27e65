/* A pump takes a long sequence of rows through a pipeline as one stream: in order, in bounded
 * memory, and with enough requests open to keep every core busy. It neither reads nor writes, and
 * never waits. Every function is called on the loop's thread.
 *
 * Its owner adds rows while the pump wants some, lets it advance, and collects finished pieces.
 * It must refuse a reload that changes the pipeline's inputs or outputs. */
#pragma once

#include "engine/service.h"
#include "io/files/manner.h"
#include "io/files/output.h"

/* The rows of one request. Any thread may read a collected one. */
typedef struct sl_piece {
    struct sl_piece *next;
    sl_status answer;   /* a failed piece has one row, unless the pump is `uncut` or it has none */
    sl_results results; /* it has tensors only after a success */
    bool unread;        /* its row was bad in its haul, and the answer says where it stands */

    struct sl_pump *pump;
    enum { SL_PIECE_WAITING, SL_PIECE_OPEN, SL_PIECE_ANSWERED } state;
    sl_request *request; /* while it is open */
    sl_plan *plan;       /* that answered it, until it is finished */
    int64_t bytes;       /* charged to the window */
    int64_t added_ns;
    sl_tensor tensors[]; /* the inputs, kept in case it must be sent again; then the outputs */
} sl_piece;

typedef struct {
    sl_service *service;
    size_t pipeline; /* its index; a reload treats the stream as it does any other */
    const char *key; /* of the stream; borrowed */
    int cores;       /* how many the service computes on */
    bool uncut;      /* rows that are added together stay one request */
    bool single;     /* each row is a request of its own */
    bool live;       /* hold no more rows than the pipeline answers in about a second */
    sl_code (*encode)(sl_request *request, sl_status *st); /* optional; as a request's */
    /* It can advance. Called from a reply, so it must only arrange for that. */
    void (*wake)(void *context);
    void *context;
} sl_pump_settings;

typedef struct sl_pump sl_pump;

/* Unless the plan takes any cut, the pump must be `uncut` or `single`. */
sl_code sl_pump_create(const sl_pump_settings *settings, sl_pump **out_pump, sl_status *st);
/* Abandons open requests. Collected pieces must have been retired. Accepts NULL. */
void sl_pump_destroy(sl_pump *pump);

/* The pipeline's inputs as they were at first, which last as long as the pump. */
const sl_input_type *sl_pump_inputs(const sl_pump *pump, size_t *out_count);

/* How many rows to add next; 0 while it is full. */
int64_t sl_pump_wanted(const sl_pump *pump);
/* The same for an owner that would rather fill it at once. */
int64_t sl_pump_room(const sl_pump *pump);
/* Retains the haul. Its bad rows are not sent, but come back as failed pieces in their places. */
sl_code sl_pump_add(sl_pump *pump, sl_haul *haul, sl_status *st);
/* No more rows come: ends the stream, which may give last results. */
void sl_pump_end(sl_pump *pump);
/* Sends what can be sent. Fails if the rows do not fit the pipeline at all, or if lack of memory
 * has reset the state of a stream that is not live. */
sl_code sl_pump_advance(sl_pump *pump, sl_status *st);

/* The list of pieces that have finished since the last call, in the order of their rows. They count
 * against the pump's memory until it is retired. */
sl_piece *sl_pump_collect(sl_pump *pump);
void sl_pump_retire(sl_pump *pump, sl_piece *list);
/* Rows that were added and are not retired. */
int64_t sl_pump_rows(const sl_pump *pump);
bool sl_pump_is_empty(const sl_pump *pump);
