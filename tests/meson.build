cmocka = dependency('cmocka', required: get_option('tests'))
if not cmocka.found()
  subdir_done()
endif

# Each test links the whole core, which mold does in a tenth of the time. Where the code ends just
# short of a page's end, mold 1.10 starts RELRO on an unmapped page, and the program cannot load.
linker = cc.get_supported_link_arguments('-fuse-ld=mold', '-Wl,-z,norelro')

# Each folder adds FOLDER/NAME, for tests/FOLDER/NAME_test.c.
unit_tests = []
foreach folder : ['engine', 'kernels/copy', 'kernels/image', 'kernels/math', 'kernels/nn', 'kernels/select', 'kernels/spatial',
                  'formats/data', 'formats/onnx',
                  'nodes/tensor', 'nodes/math', 'nodes/nn', 'nodes/text', 'fusion', 'scheduler', 'io/onnx', 'io/rpc',
                  'io/net', 'io/stats', 'nodes/plugin', 'api', 'devices/opencl', 'devices/openvino', 'proofs']
  subdir(folder)
endforeach

support = static_library('support', 'support.c', dependencies: [core, cmocka])
foreach path : unit_tests
  name = path.underscorify()
  program = executable(name, path + '_test.c', link_with: support, link_args: linker,
                       dependencies: [core, cmocka])
  # Tests share the cores, where libgomp's long default spin starves the thread that it waits for.
  test(name, program, timeout: 300, env: {'GOMP_SPINCOUNT': '5000'})
endforeach
subdir('fuzz')
