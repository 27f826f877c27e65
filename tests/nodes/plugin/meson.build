shared_module('probes', 'probes.c', include_directories: public_headers)
