/* What a pipeline file says of its JetStream sources and sinks. */
#pragma once

#include "engine/graph.h"
#include "engine/problems.h"

#define SL_JETSTREAM "jetstream"

/* Whether some source or sink is JetStream's. Once it is checked, all are. */
bool sl_graph_takes_jobs(const sl_graph *graph);
void sl_jobs_check(const sl_graph *graph, sl_problems *problems);

/* A source's settings, or their defaults. */
sl_text sl_jobs_consumer(const char *pipeline, const sl_endpoint *source);
sl_text sl_jobs_errors(const char *pipeline, const sl_endpoint *source);
int64_t sl_jobs_ack_wait_ns(const sl_endpoint *source);
