cli_sources = files(
  'bench.c',
  'check.c',
  'command.c',
  'explain.c',
  'flags.c',
  'main.c',
  'ops.c',
  'pull.c',
  'reload.c',
  'run.c',
  'serve.c',
)
