/* What a server says about itself, as JSON and for Prometheus. For the loop's thread. */
#pragma once

#include <jansson.h>

#include "engine/service.h"
#include "formats/data/page.h"
#include "io/net/budget.h"

typedef struct {
    uint64_t open, accepted, timed_out; /* connections */
    uint64_t replies[600];              /* by status */
} sl_http_counts;

typedef struct {
    uint64_t open, sent, lost, waiting_bytes;
} sl_subscriber_counts;

typedef struct sl_socket_counts {
    uint64_t open, accepted, refused, timed_out, not_protocol; /* connections */
    uint64_t wrong_tokens;
    sl_subscriber_counts (*subscribers)(const struct sl_socket_counts *counts, size_t pipeline);
} sl_socket_counts;

/* jobs = jobs_done + jobs_failed + jobs_returned + jobs_held */
typedef struct {
    uint64_t connected, connections;
    uint64_t messages_received, messages_sent, messages_lost, bytes_received, bytes_sent;
    uint64_t requests, too_large;
    uint64_t jobs, jobs_done, jobs_failed, jobs_returned, jobs_held, jobs_redelivered;
    uint64_t publishes_repeated;
} sl_nats_counts;

/* Where the figures are. All but the service may be NULL, and their part is then left out. */
typedef struct {
    sl_service *service;
    const sl_budget *budget;
    const sl_http_counts *http;
    const sl_socket_counts *socket; /* the socket server sets it */
    const struct sl_history *history;
    const sl_nats_counts *nats; /* its server sets it */
} sl_stats;

/* These two give a new reference, or NULL without memory. Unless since_s is NULL, the first holds
 * the samples that were taken after that uptime. */
json_t *sl_stats_describe(const sl_stats *stats, const double *since_s);
json_t *sl_stats_describe_plans(const sl_stats *stats);
/* Takes either, and writes it as text. This and the next set page->failed without memory. */
void sl_stats_write(json_t *description, sl_page *page);
/* Prometheus' text format 0.0.4. */
void sl_stats_write_metrics(const sl_stats *stats, sl_page *page);
