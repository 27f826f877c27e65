/* Tokenizers that were saved without a tokenizer.json: a vocab.txt, or a vocab.json with its
 * merges.txt. The steps follow from the class that the files beside them name. */
#pragma once

#include "formats/json.h"

bool sl_is_vocab_file(const char *path);
/* Gives the tokenizer.json that they amount to, which the caller ends with json_decref. */
sl_code sl_vocab_files_read(const char *path, json_t **out_json, sl_status *st);
