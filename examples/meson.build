# For the editor and the checks. The tests build both as a user would, against an installed copy.
executable('embed', 'embed.c', include_directories: public_headers, link_with: libsluice,
           build_by_default: false)
shared_module('clip_norm', 'clip_norm.c', include_directories: public_headers,
              dependencies: cc.find_library('m'), build_by_default: false)
