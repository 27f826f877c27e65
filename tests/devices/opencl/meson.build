# The tests build it themselves. This gives clang-tidy its flags.
if have_opencl
  shared_module('opencl_layer', 'layer.c', build_by_default: false, dependencies: [opencl, clblast])
endif
