page_files = [get_option('chart_js')]
foreach name : ['charts.js', 'dom.js', 'edges.js', 'fold.js', 'format.js', 'graph.css', 'graph.js',
                'icon.svg', 'index.html', 'main.js', 'nats.js', 'page.css', 'server.js',
                'summary.js', 'tensors.js', 'times.js', 'trial.js']
  page_files += files('page' / name)
endforeach

sources += files('routes.c')
sources += custom_target('dashboard_files', input: page_files, output: 'table.c', capture: true,
                         command: [embed, 'sl_dashboard_files', '@INPUT@'])
