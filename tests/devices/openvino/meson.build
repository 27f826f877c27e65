# The tests build it themselves, against the wheel's library. This gives clang-tidy its flags.
shared_module('mock_openvino', 'mock.c', build_by_default: false)
