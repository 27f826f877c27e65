# Both libraries are loaded at first use, so only their headers are needed here.
opencl = dependency('OpenCL', required: get_option('opencl'))
clblast = dependency('clblast', required: get_option('opencl'))
have_opencl = opencl.found() and clblast.found()
if not have_opencl
  sources += files('backend_absent.c')
  subdir_done()
endif

libraries += [
  opencl.partial_dependency(compile_args: true, includes: true),
  clblast.partial_dependency(compile_args: true, includes: true),
  cc.find_library('dl', required: false),
]
sources += files(
  'api.c',
  'backend.c',
  'blas.c',
  'bridges/elementwise.c',
  'bridges/encoder.c',
  'bridges/lines.c',
  'bridges/moves.c',
  'bridges/picks.c',
  'bridges/products.c',
  'cache.c',
  'pool.c',
  'programs.c',
  'queue.c',
  'replica.c',
  'stage.c',
  'values.c',
  'watch.c',
)

kernel_files = ['kernels/arguments.h']
foreach name : ['attention', 'chain', 'common', 'copy', 'cum_sum', 'epilogue', 'find_id', 'layer_norm',
                'lookup_sum', 'map', 'multiply', 'pack', 'pool', 'reduce', 'softmax', 'take', 'top_k_long',
                'top_k_short', 'transpose']
  kernel_files += 'kernels' / name + '.cl'
endforeach
sources += custom_target('opencl_sources', input: kernel_files, output: 'sources.c', capture: true,
                         command: [find_program('python3'), files('embed_kernels.py'), '@INPUT@'])
