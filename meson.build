project('sluice', 'c', version: '0.1.0', license: 'Apache-2.0', meson_version: '>=0.61',
        default_options: ['c_std=c11', 'buildtype=release', 'warning_level=2'])

cc = meson.get_compiler('c')
x86 = host_machine.cpu_family() == 'x86_64'
emulate_avx512 = get_option('emulate_avx512')

add_project_arguments(
  '-D_GNU_SOURCE',
  '-DSL_VERSION="@0@"'.format(meson.project_version()),
  '-DSL_HAVE_X86_KERNELS=@0@'.format(x86.to_int()),
  '-DSL_EMULATE_AVX512=@0@'.format(emulate_avx512.to_int()),
  '-fno-math-errno',
  cc.get_supported_arguments('-Wshadow', '-Wvla', '-Wstrict-prototypes', '-Wmissing-prototypes',
                             '-Wno-missing-field-initializers', '-Wno-format-truncation'),
  language: 'c')

root = include_directories('.')

# Each folder adds to these. simd_sources are compiled once per instruction set, and
# dot_sources once per dot-product instruction.
sources = []
simd_sources = []
dot_sources = []
libraries = [
  cc.find_library('m'),
  dependency('threads'),
  dependency('openmp'),
  dependency('libuv'),
  dependency('jansson'),
  dependency('libutf8proc'),
]

foreach folder : ['engine', 'kernels', 'formats', 'nodes', 'fusion', 'devices', 'scheduler', 'io', 'api']
  subdir(folder)
endforeach

simd_libraries = []
if x86 and simd_sources.length() > 0
  avx2 = ['-mavx2', '-mfma', '-mf16c']
  wide = ['-mavx512f', '-mavx512dq', '-mavx512bw', '-mavx512vl']
  # For each instruction set: its sources, its macros, its flags, and the macro of a CPU that has it.
  foreach isa, each : {
    'avx2': [simd_sources, ['-DSL_LANES=8'], [], '__AVX2__'],
    'avx512': [simd_sources, ['-DSL_LANES=16'], wide, '__AVX512F__'],
    'avx512bf16': [dot_sources, ['-DSL_LANES=16', '-DSL_DOT_BF16=1'], wide + '-mavx512bf16', '__AVX512BF16__'],
    'avx512vnni': [dot_sources, ['-DSL_LANES=16', '-DSL_DOT_BF16=0'], wide + '-mavx512vnni', '__AVX512VNNI__'],
    'avxvnni': [dot_sources, ['-DSL_LANES=8', '-DSL_DOT_BF16=0'], ['-mavxvnni'], '__AVXVNNI__'],
  }
    emulated = emulate_avx512 and isa in ['avx512', 'avx512bf16', 'avxvnni']
    flags = avx2 + each[1] + (emulated ? ['-Wno-psabi', '-O1'] : each[2]) + ['-DSL_ISA=' + isa]
    # Sanitized kernels are slow to compile, and unoptimised ones to run.
    if get_option('b_sanitize') != 'none' and not meson.is_cross_build()
      if cc.get_define(emulated ? '__AVX2__' : each[3], args: '-march=native') == ''
        message('This CPU cannot run the', isa, 'kernels, so they are not sanitized')
        flags += ['-fno-sanitize=all', '-O0']
      elif get_option('optimization') == 'g'
        flags += '-O1'
      endif
    endif
    simd_libraries += static_library(isa, each[0], include_directories: root, c_args: flags)
  endforeach
endif

# Linked whole, so that two functions of one name are an error rather than a silent choice.
core = declare_dependency(
  link_whole: static_library('core', sources, include_directories: root, dependencies: libraries,
                             link_whole: simd_libraries),
  include_directories: root,
  dependencies: libraries)

subdir('cli')
sluice = executable('sluice', cli_sources, dependencies: core, install: true)

# The same objects again. It is never unloaded, since OpenMP's threads may outlast an engine.
exports = 'api/library/exports.map'
libsluice = shared_library(
  'sluice', dependencies: core, version: meson.project_version(), soversion: '0', install: true,
  link_args: ['-Wl,--version-script=' + meson.current_source_dir() / exports, '-Wl,-z,nodelete'],
  link_depends: exports)
install_headers('include/sluice.h', 'include/sluice_op.h')
# Given the target instead, meson would have users install the headers of all that it links to.
import('pkgconfig').generate(name: 'sluice', description: 'A streaming inference engine',
                             libraries: ['-L${libdir}', '-lsluice'])
public_headers = include_directories('include')

subdir('examples')
subdir('packaging')
subdir('bench')
subdir('tests')
