# Built on request: ninja -C build bench/conv bench/gemm bench/fma bench/plain
foreach name : ['conv', 'fma', 'gemm', 'plain']
  executable(name, name + '.c', 'peak.c', dependencies: core, build_by_default: false)
endforeach
foreach name : ['echo', 'sender']
  executable(name, name + '.c', dependencies: core, build_by_default: false)
endforeach
if have_opencl
  executable('opencl_products', 'opencl_products.c', dependencies: core, build_by_default: false)
endif
