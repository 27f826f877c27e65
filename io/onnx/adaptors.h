/* What the importer knows beyond the operators that name an ONNX one themselves. */
#pragma once

#include <stddef.h>

/* The ONNX operators that it translates by code of its own; NULL past the last. */
const char *sl_onnx_adapted_at(size_t index);
