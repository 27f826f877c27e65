unit_tests += ['nodes/text/tokenizer']
