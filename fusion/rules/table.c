#include "fusion/match.h"

/* Rules that recognise a layer come before those that would take its nodes one by one. */
#define RULES(X)                                                                                   \
    X(duplicate)                                                                                   \
    X(identity)                                                                                    \
    X(transposes)                                                                                  \
    X(unsqueeze_concat)                                                                            \
    X(reshapes)                                                                                    \
    X(rejoin)                                                                                      \
    X(layer_norm)                                                                                  \
    X(layer_norm_bias)                                                                             \
    X(gelu)                                                                                        \
    X(softmax)                                                                                     \
    X(attention)                                                                                   \
    X(attention_mask)                                                                              \
    X(softmax_top_k)                                                                               \
    X(split_concat)                                                                                \
    X(linear_transpose)                                                                            \
    X(linear_bias)                                                                                 \
    X(linear_scale)                                                                                \
    X(linear_activation)                                                                           \
    X(linear_residual)                                                                             \
    X(conv_batch_norm)                                                                             \
    X(conv_activation)                                                                             \
    X(channels_last)                                                                               \
    X(batch_norm_conv)                                                                             \
    X(conv_residual)                                                                               \
    X(unpad)                                                                                       \
    X(first_token)                                                                                 \
    X(attention_qkv)                                                                               \
    X(lookup_add)                                                                                  \
    X(lookup_layer_norm)                                                                           \
    X(add_layer_norm)                                                                              \
    X(elementwise)                                                                                 \
    X(conv_elementwise)                                                                            \
    X(winograd)                                                                                    \
    X(transpose_elementwise)                                                                       \
    X(blocked)

#define DECLARE(name) extern const sl_rule sl_rule_##name;
#define LIST(name) &sl_rule_##name,

RULES(DECLARE)
const sl_rule *const sl_rules[] = {RULES(LIST) NULL};
