/* The server's inside. calls.c takes a message as far as the service; requests.c answers the live
 * ones; consumer.c pulls jobs, after setup.c has found their streams; jobs.c takes each to its
 * acknowledgement; questions.c matches JetStream's answers. */
#pragma once

#include <jansson.h>
#include <uv.h>

#include "engine/region.h"
#include "io/nats/server.h"

enum { SL_NATS_ANSWER_MS = 3000, SL_NATS_RETRY_MS = 500 };

/* Set the first three fields and zero the rest. */
typedef struct sl_nats_call {
    sl_nats_server *server;
    sl_nats_message *message;
    int64_t *held_bytes; /* which it counts against */
    sl_request *request; /* until it is answered */
    int64_t bytes;
    sl_job parse;
    bool parsed;
    TAILQ_ENTRY(sl_nats_call) link;
} sl_nats_call;

/* A message that awaits JetStream's answer. Set the first field and zero the rest. */
typedef struct sl_nats_question {
    /* The answer is NULL where none came. *st also holds the error that one reports. */
    void (*answered)(struct sl_nats_question *question, const json_t *answer, const sl_status *st);
    uint64_t number, due_ms; /* 0 while it is not open */
    TAILQ_ENTRY(sl_nats_question) link;
} sl_nats_question;

typedef struct {
    sl_nats_listener listener;
    sl_nats_server *server;
    size_t pipeline;
    bool partitioned;
} sl_nats_door;

typedef struct sl_nats_consumer {
    sl_nats_listener listener;
    sl_nats_server *server;
    size_t pipeline;
    const sl_endpoint *source;
    SL_ARRAY(const sl_endpoint *) sinks; /* in the server's region */
    sl_text name, errors, inbox, complaint;
    sl_client client;

    sl_nats_question setup;
    size_t subjects_found; /* by the setup that is under way */
    bool ready, announced;
    uint64_t setup_ms; /* when to try next */
    sl_text stream;
    bool shares_stream;                                   /* with its results or errors */
    int64_t ack_wait_ms, most_batch, most_bytes, pull_ms; /* as JetStream has them */

    int64_t window, held, held_bytes, asked; /* jobs, but for the third */
    uint64_t pulls, pull_due_ms;
    TAILQ_HEAD(, sl_nats_job) jobs;
} sl_nats_consumer;

struct sl_nats_server {
    sl_service *service;
    sl_stats *stats;
    sl_nats_settings settings;
    sl_region region;
    sl_nats_link *link;
    sl_nats_state state; /* of the link, lately */
    sl_nats_counts counts;
    sl_nats_phase phase;
    uint64_t give_up_ms;
    uint64_t failures; /* of jobs; only the first are worth a warning */
    uv_timer_t ticker;
    void (*changed)(void *context);
    void *context;

    SL_ARRAY(sl_nats_listener *) listeners; /* these two are in the region */
    SL_ARRAY(sl_nats_consumer) consumers;
    TAILQ_HEAD(, sl_nats_call) arriving; /* not yet submitted, in their order */

    sl_nats_listener describer;
    sl_client client; /* of the live requests */
    int64_t open_requests, request_bytes;

    sl_nats_listener answers;
    sl_text inbox;
    uint64_t questions_asked;
    TAILQ_HEAD(, sl_nats_question) questions; /* oldest first */
};

static inline uint64_t sl_nats_now_ms(const sl_nats_server *server) {
    return uv_now(server->service->loop);
}

static inline void sl_nats_send(sl_nats_server *server, const sl_nats_letter *letter) {
    sl_nats_link_send(server->link, sl_nats_message_create(letter, (sl_string){0}));
}

/* calls.c */

/* Gives the call a request, for which the caller sets at least `reply`. False without memory. */
bool sl_nats_call_begin(sl_nats_call *call, sl_plan *plan);
/* Parses the payload and submits the request, after all earlier ones unless it has a refusal. */
void sl_nats_call_submit(sl_nats_call *call);
void sl_nats_call_end(sl_nats_call *call);

/* requests.c */

/* Adds up to two listeners for each pipeline, and one more. */
sl_code sl_nats_open_doors(sl_nats_server *server, sl_status *st);

/* questions.c */

void sl_nats_questions_init(sl_nats_server *server);
/* Sends the letter with a reply subject. The answer comes from the loop. */
void sl_nats_ask(sl_nats_server *server, sl_nats_question *question, sl_nats_letter letter);
void sl_nats_withdraw(sl_nats_server *server, sl_nats_question *question); /* if it is open */
/* Fails those that were due by then. */
void sl_nats_questions_expire(sl_nats_server *server, uint64_t now_ms);

/* consumer.c */

sl_code sl_nats_consumer_init(sl_nats_consumer *consumer, sl_nats_server *server, size_t pipeline,
                              const sl_endpoint *source, const sl_endpoint_list *sinks,
                              sl_status *st);
/* Sets it up or pulls, if either is due. */
void sl_nats_consumer_advance(sl_nats_consumer *consumer);
/* What it knew of JetStream may no longer hold. */
void sl_nats_consumer_doubt(sl_nats_consumer *consumer, uint64_t delay_ms);
/* Logs a fault that will be tried again, unless it is the last one again. */
void sl_nats_consumer_complain(sl_nats_consumer *consumer, const char *text);

/* setup.c */

/* Finds or creates the streams and the consumer. In the end it is ready, or in doubt. */
void sl_nats_consumer_set_up(sl_nats_consumer *consumer);

/* jobs.c */

void sl_nats_job_take(sl_nats_consumer *consumer, sl_nats_message *message);
/* Publishes again what is due, and tells JetStream of jobs that take long. */
void sl_nats_jobs_tick(sl_nats_consumer *consumer);
/* Those that are not with the service. */
void sl_nats_jobs_give_back(sl_nats_consumer *consumer);
