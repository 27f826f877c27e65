# What is installed beside the program and the library.
python = find_program('python3')
data_dir = get_option('datadir') / 'sluice'
doc_dir = get_option('datadir') / 'doc' / 'sluice'
top = meson.project_source_root()

install_data('sluice.bash', rename: 'sluice',
             install_dir: get_option('datadir') / 'bash-completion' / 'completions')
configure_file(input: 'sluice.service.in', output: 'sluice.service', install_dir: data_dir,
               configuration: {'program': get_option('prefix') / get_option('bindir') / 'sluice'})

# The example pipelines find their files by the same relative paths as in the repository.
install_subdir(top / 'configs', exclude_directories: ['samples', '__pycache__'], install_dir: data_dir)
install_data(top / 'demos' / 'sentences.txt', install_dir: data_dir / 'demos')
custom_target('samples', output: 'samples', install: true, install_dir: data_dir / 'configs',
              command: [python, files('../configs/make_samples.py'), '--quiet', '--into', '@OUTPUT@'])

install_data(top / 'README.md', top / 'LICENSE', install_dir: doc_dir)
install_subdir(top / 'docs', install_dir: doc_dir)
install_subdir(top / 'examples', exclude_files: 'meson.build', install_dir: doc_dir)
install_symlink('configs', pointing_to: '../../sluice/configs', install_dir: doc_dir)

# These two are the program's own words. A sanitized one may not start outside `setarch -R`.
if meson.can_run_host_binaries() and get_option('b_sanitize') == 'none'
  custom_target('man_page', input: 'sluice.1.in', output: 'sluice.1', capture: true,
                command: [python, files('man_page.py'), sluice, '@INPUT@', get_option('prefix') / get_option('datadir')],
                install: true, install_dir: get_option('mandir') / 'man1')
  custom_target('schema', output: 'pipeline.schema.json', capture: true, command: [sluice, 'schema'],
                install: true, install_dir: data_dir)
else
  message('The man page and the JSON Schema are left out of a sanitized or cross build')
endif
