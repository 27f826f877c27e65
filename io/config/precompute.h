/* A model on constant texts, such as a corpus, runs once while loading, in a graph of its own. */
#pragma once

#include "io/config/loader.h"

bool sl_can_precompute(const sl_loader *loader, const sl_model_use *use);
/* As sl_model_inline, but the outputs are constants. */
sl_code sl_precompute(sl_loader *loader, const sl_model_use *use, const sl_model_settings *settings,
                      sl_model_outputs *out_outputs);
