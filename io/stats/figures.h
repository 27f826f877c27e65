/* The plain counts, named once for both reports. */
#pragma once

#include "io/stats/stats.h"

/* One uint64_t in a struct of counts. A table of them ends with a zeroed entry. */
typedef struct {
    const char *key; /* in JSON */
    size_t offset;
    const char *metric; /* a counter if it ends in "_total", else a gauge */
    const char *help;
} sl_figure;

typedef struct {
    uint64_t intake_bytes, answer_bytes, limit_bytes;
} sl_buffer_counts;

extern const sl_figure sl_pipeline_figures[];   /* of sl_counters */
extern const sl_figure sl_subscriber_figures[]; /* of sl_subscriber_counts */
extern const sl_figure sl_socket_figures[];     /* of sl_socket_counts */
extern const sl_figure sl_http_figures[];       /* of sl_http_counts */
extern const sl_figure sl_nats_figures[];       /* of sl_nats_counts */
extern const sl_figure sl_buffer_figures[];     /* of sl_buffer_counts */

static inline uint64_t sl_figure_read(const sl_figure *figure, const void *counts) {
    return *(const uint64_t *)((const char *)counts + figure->offset);
}

sl_buffer_counts sl_count_buffers(const sl_budget *budget);
