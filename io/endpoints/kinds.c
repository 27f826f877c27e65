#include <string.h>

#include "io/endpoints/kind.h"

extern const sl_endpoint_kind sl_source_stdin, sl_source_file, sl_source_wav, sl_source_jetstream;
extern const sl_endpoint_kind sl_sink_stdout, sl_sink_file, sl_sink_jetstream;

const sl_endpoint_kind *const sl_source_kinds[] = {
    &sl_source_stdin, &sl_source_file, &sl_source_wav, &sl_source_jetstream, NULL,
};

const sl_endpoint_kind *const sl_sink_kinds[] = {
    &sl_sink_stdout,
    &sl_sink_file,
    &sl_sink_jetstream,
    NULL,
};

const char *const sl_sink_formats[] = {"jsonl", "csv", NULL};

const sl_endpoint_kind *sl_kind_of(const sl_endpoint *endpoint,
                                   const sl_endpoint_kind *const kinds[]) {
    while (strcmp((*kinds)->name, endpoint->kind) != 0) kinds++;
    return *kinds;
}
