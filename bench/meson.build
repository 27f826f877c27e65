# Built on request: ninja -C build bench/gemm bench/fma
foreach name : ['fma', 'gemm']
  executable(name, name + '.c', 'peak.c', dependencies: core, build_by_default: false)
endforeach
