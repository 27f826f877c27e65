#include "io/bench/target.h"

#include <string.h>

#include "engine/alloc.h"

static sl_code adopt(sl_bench_target *target, const char ***out_names,
                     const sl_rpc_pipeline *pipeline, sl_status *st) {
    target->inputs = sl_calloc(pipeline->input_count + 1, sizeof *target->inputs);
    *out_names = (const char **)sl_calloc(pipeline->input_count + 1, sizeof(const char *));
    if (!target->inputs || !*out_names) return sl_no_memory(st);
    target->input_count = pipeline->input_count;
    for (size_t i = 0; i < pipeline->input_count; i++) {
        const sl_rpc_terminal *input = &pipeline->inputs[i];
        target->inputs[i] = (sl_input_type){input->name, input->type, input->optional, input->pcm,
                                            input->sample_rate};
        (*out_names)[i] = input->name;
    }
    return SL_OK;
}

sl_code sl_bench_adopt(sl_bench_target *target, const char ***out_names,
                       const sl_rpc_pipeline pipelines[], size_t count, const char *wanted,
                       const char *address, sl_status *st) {
    for (size_t i = 0; i < count; i++)
        if (*wanted ? strcmp(pipelines[i].name, wanted) == 0 : count == 1)
            return adopt(target, out_names, &pipelines[i], st);
    sl_text served = {""};
    for (size_t i = 0; i < count; i++)
        sl_text_append(&served, "%s%s", i ? ", " : "", pipelines[i].name);
    if (*wanted)
        return sl_fail(st, SL_INVALID_INPUT, "there is no pipeline '%s'; %s serves %s", wanted,
                       address, served.text);
    return sl_fail(st, SL_INVALID_INPUT, "choose with --pipeline NAME; %s serves %s", address,
                   served.text);
}
