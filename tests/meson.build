cmocka = dependency('cmocka', required: get_option('tests'))
if not cmocka.found()
  subdir_done()
endif

# Each folder adds FOLDER/NAME, for tests/FOLDER/NAME_test.c.
unit_tests = []
foreach folder : ['engine', 'kernels/copy', 'kernels/math', 'kernels/nn', 'kernels/select', 'formats/data', 'formats/onnx',
                  'nodes/tensor', 'nodes/math', 'nodes/nn', 'nodes/text', 'fusion', 'scheduler', 'io/onnx', 'io/rpc',
                  'io/net', 'nodes/plugin', 'api', 'devices/opencl', 'devices/openvino']
  subdir(folder)
endforeach

support = static_library('support', 'support.c', dependencies: [core, cmocka])
foreach path : unit_tests
  name = path.underscorify()
  # Tests share the cores, where libgomp's long default spin starves the thread that it waits for.
  test(name, executable(name, path + '_test.c', link_with: support, dependencies: [core, cmocka]),
       timeout: 300, env: {'GOMP_SPINCOUNT': '5000'})
endforeach
