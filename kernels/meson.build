# oneDNN ships no pkg-config file.
dnnl_prefix = get_option('dnnl_prefix')
if dnnl_prefix == ''
  libraries += cc.find_library('dnnl', has_headers: 'dnnl.h')
else
  libraries += declare_dependency(
    dependencies: cc.find_library('dnnl', dirs: dnnl_prefix / 'lib'),
    compile_args: ['-isystem', dnnl_prefix / 'include'],
    link_args: '-Wl,-rpath,' + dnnl_prefix / 'lib')
endif

sources += files('cpu.c')
subdir('copy')
subdir('image')
subdir('math')
subdir('nn')
subdir('select')
subdir('spatial')
