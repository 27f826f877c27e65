/* Requests to JetStream, and their answers in JSON. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "engine/alloc.h"
#include "formats/json.h"
#include "io/nats/inside.h"
#include "io/nats/names.h"

/* Of JetStream's `err_code`. */
enum { NO_SUCH_CONSUMER = 10014, MESSAGE_TOO_LARGE = 10054, HEADER_TOO_LARGE = 10097 };

void sl_nats_withdraw(sl_nats_server *server, sl_nats_question *question) {
    if (question->number) TAILQ_REMOVE(&server->questions, question, link);
    question->number = 0;
}

static void judge(const sl_nats_message *message, const json_t *answer, sl_status *st) {
    const json_t *error = json_object_get(answer, "error");
    const json_int_t number = json_integer_value(json_object_get(error, "err_code"));
    if (sl_nats_status_of(message) == SL_NATS_NOBODY_LISTENS)
        sl_status_set(st, SL_UNAVAILABLE,
                      "JetStream does not answer; is it switched on, as by -js?");
    else if (!json_is_object(answer))
        sl_status_set(st, SL_IO, "the answer is not JetStream's");
    else if (error)
        sl_status_set(st,
                      number == NO_SUCH_CONSUMER                                  ? SL_NOT_FOUND
                      : number == MESSAGE_TOO_LARGE || number == HEADER_TOO_LARGE ? SL_TOO_LARGE
                                                                                  : SL_IO,
                      "JetStream says: %s", sl_json_text(error, "description", "an error"));
}

/* Answers come nearly in the order of the questions, so the search is short. */
static void on_answer(sl_nats_listener *listener, sl_nats_message *message) {
    sl_nats_server *server = SL_CONTAINER_OF(listener, sl_nats_server, answers);
    const uint64_t number = strtoull(strrchr(message->letter.subject, '.') + 1, NULL, 10);
    sl_nats_question *question = TAILQ_FIRST(&server->questions);
    while (question && question->number < number) question = TAILQ_NEXT(question, link);
    if (question && question->number == number) {
        const sl_string payload = message->letter.payload;
        json_t *answer = json_loadb(payload.data, payload.size, 0, NULL);
        sl_status st = {SL_OK};
        judge(message, answer, &st);
        sl_nats_withdraw(server, question);
        question->answered(question, answer, &st);
        json_decref(answer);
    }
    sl_free(message);
}

void sl_nats_questions_init(sl_nats_server *server) {
    TAILQ_INIT(&server->questions);
    server->inbox = sl_nats_inbox();
    server->answers = (sl_nats_listener){.take = on_answer, .lasts = true};
    sl_text_append(&server->answers.subject, "%s.*", server->inbox.text);
    server->listeners.items[server->listeners.count++] = &server->answers;
}

void sl_nats_ask(sl_nats_server *server, sl_nats_question *question, sl_nats_letter letter) {
    question->number = ++server->questions_asked;
    question->due_ms = sl_nats_now_ms(server) + SL_NATS_ANSWER_MS;
    TAILQ_INSERT_TAIL(&server->questions, question, link);
    sl_text reply = server->inbox;
    sl_text_append(&reply, ".%" PRIu64, question->number);
    letter.reply = reply.text;
    sl_nats_send(server, &letter);
}

void sl_nats_questions_expire(sl_nats_server *server, uint64_t now_ms) {
    static const sl_status silence = {SL_DEADLINE, "JetStream did not answer in time"};
    for (sl_nats_question *q; (q = TAILQ_FIRST(&server->questions)) && q->due_ms <= now_ms;) {
        sl_nats_withdraw(server, q);
        q->answered(q, NULL, &silence);
    }
}
