/* Durable jobs and their results. They are messages, not rows, so io/nats/ runs them. */
#include "io/endpoints/kind.h"
#include "io/nats/declared.h"

static const sl_option source_options[] = {
    {"subject", SL_OPTION_TEXT, true},
    {"consumer", SL_OPTION_TEXT},
    {"errors", SL_OPTION_TEXT},
    {"ack_wait", SL_OPTION_DURATION},
    {0},
};

static const sl_option sink_options[] = {
    {"subject", SL_OPTION_TEXT, true},
    {"outputs", SL_OPTION_OUTPUTS},
    {"sources", SL_OPTION_SOURCES},
    {0},
};

const sl_endpoint_kind sl_source_jetstream = {SL_JETSTREAM, source_options};
const sl_endpoint_kind sl_sink_jetstream = {SL_JETSTREAM, sink_options};
