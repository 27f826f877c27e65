#include "io/stats/figures.h"

#define FIELD(type, name) #name, offsetof(type, name)

const sl_figure sl_pipeline_figures[] = {
    {FIELD(sl_counters, accepted), "sluice_requests_accepted_total",
     "Requests that reached the pipeline."},
    {FIELD(sl_counters, answered), "sluice_requests_answered_total", "Requests that succeeded."},
    {FIELD(sl_counters, failed), "sluice_requests_failed_total",
     "Requests with wrong input, or an error while running."},
    {FIELD(sl_counters, dropped), "sluice_requests_dropped_total",
     "Requests that were overloaded, expired, displaced or abandoned."},
    {FIELD(sl_counters, in_flight), "sluice_requests_in_flight",
     "Requests that have no answer yet."},
    {FIELD(sl_counters, rows), "sluice_rows_total", "Rows of answered requests."},
    {FIELD(sl_counters, streams), "sluice_streams", "Streams that hold state."},
    {FIELD(sl_counters, batches), "sluice_batches_total", "Batches run by the last stage."},
    {FIELD(sl_counters, tokens), "sluice_tokens_total", "Tokens made by tokenizers."},
    {FIELD(sl_counters, truncated), "sluice_texts_truncated_total",
     "Texts cut to the model's length."},
    {FIELD(sl_counters, reloads), "sluice_reloads_total", "Reloads that succeeded."},
    {FIELD(sl_counters, old_plans), "sluice_old_plans", "Replaced plans that are still in use."},
    {0},
};

const sl_figure sl_subscriber_figures[] = {
    {FIELD(sl_subscriber_counts, open), "sluice_subscribers",
     "Connections that subscribe to results."},
    {FIELD(sl_subscriber_counts, sent), "sluice_subscriber_results_sent_total",
     "Results sent to subscribers."},
    {FIELD(sl_subscriber_counts, lost), "sluice_subscriber_results_lost_total",
     "Results that subscribers lost by falling behind."},
    {FIELD(sl_subscriber_counts, waiting_bytes), "sluice_subscriber_waiting_bytes",
     "Results that some subscriber has yet to take."},
    {0},
};

const sl_figure sl_socket_figures[] = {
    {FIELD(sl_socket_counts, open), "sluice_socket_connections", "Open socket connections."},
    {FIELD(sl_socket_counts, accepted), "sluice_socket_connections_accepted_total",
     "Socket connections accepted."},
    {FIELD(sl_socket_counts, refused), "sluice_socket_connections_refused_total",
     "Socket connections refused at the limit."},
    {FIELD(sl_socket_counts, timed_out), "sluice_socket_connections_timed_out_total",
     "Socket connections closed for making no progress, or showing no token."},
    {FIELD(sl_socket_counts, not_protocol), "sluice_socket_connections_not_protocol_total",
     "Socket connections closed for bytes that are not the protocol."},
    {FIELD(sl_socket_counts, wrong_tokens), "sluice_socket_wrong_tokens_total",
     "Calls of auth with a wrong token."},
    {0},
};

const sl_figure sl_http_figures[] = {
    {FIELD(sl_http_counts, open), "sluice_http_connections", "Open HTTP connections."},
    {FIELD(sl_http_counts, accepted), "sluice_http_connections_accepted_total",
     "HTTP connections accepted."},
    {FIELD(sl_http_counts, timed_out), "sluice_http_connections_timed_out_total",
     "HTTP connections closed for making no progress."},
    {0},
};

const sl_figure sl_nats_figures[] = {
    {FIELD(sl_nats_counts, connected), "sluice_nats_connected", "1 while it is connected to NATS."},
    {FIELD(sl_nats_counts, connections), "sluice_nats_connections_total",
     "Connections made to NATS."},
    {FIELD(sl_nats_counts, messages_received), "sluice_nats_messages_received_total",
     "Messages from NATS."},
    {FIELD(sl_nats_counts, messages_sent), "sluice_nats_messages_sent_total", "Messages to NATS."},
    {FIELD(sl_nats_counts, messages_lost), "sluice_nats_messages_lost_total",
     "Messages that found no connection, or no memory."},
    {FIELD(sl_nats_counts, bytes_received), "sluice_nats_bytes_received_total",
     "Payloads from NATS."},
    {FIELD(sl_nats_counts, bytes_sent), "sluice_nats_bytes_sent_total", "Payloads to NATS."},
    {FIELD(sl_nats_counts, requests), "sluice_nats_requests_total", "Live requests from NATS."},
    {FIELD(sl_nats_counts, too_large), "sluice_nats_too_large_total",
     "Replies and results above a limit of NATS."},
    {FIELD(sl_nats_counts, jobs), "sluice_nats_jobs_total", "Jobs that JetStream delivered."},
    {FIELD(sl_nats_counts, jobs_done), "sluice_nats_jobs_done_total",
     "Jobs acknowledged after their results were stored."},
    {FIELD(sl_nats_counts, jobs_failed), "sluice_nats_jobs_failed_total",
     "Jobs acknowledged after their error was stored."},
    {FIELD(sl_nats_counts, jobs_returned), "sluice_nats_jobs_returned_total",
     "Jobs given back, to be delivered again."},
    {FIELD(sl_nats_counts, jobs_held), "sluice_nats_jobs_held",
     "Jobs that are running, or whose results are not yet confirmed."},
    {FIELD(sl_nats_counts, jobs_redelivered), "sluice_nats_jobs_redelivered_total",
     "Jobs that had been delivered before."},
    {FIELD(sl_nats_counts, publishes_repeated), "sluice_nats_publishes_repeated_total",
     "Results and errors that JetStream did not confirm, to be sent again."},
    {0},
};

const sl_figure sl_buffer_figures[] = {
    {FIELD(sl_buffer_counts, intake_bytes), "sluice_buffer_intake_bytes",
     "Memory of messages that are not yet submitted."},
    {FIELD(sl_buffer_counts, answer_bytes), "sluice_buffer_answer_bytes",
     "Memory of open requests and unsent replies."},
    {FIELD(sl_buffer_counts, limit_bytes), "sluice_buffer_limit_bytes",
     "The limit on intake and answers together."},
    {0},
};

sl_buffer_counts sl_count_buffers(const sl_budget *budget) {
    return (sl_buffer_counts){(uint64_t)budget->intake.used, (uint64_t)budget->answers.used,
                              (uint64_t)(budget->intake.limit + budget->answers.limit)};
}
