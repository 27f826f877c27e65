/* Serves the dashboard's own files. They hold no data, so they need no token. */
#include <string.h>

#include "io/builtin/files.h"
#include "io/http/route.h"
#include "io/rpc/object.h"

extern const sl_builtin_file sl_dashboard_files[]; /* generated */

static const char *content_type(const char *name) {
    static const char *const types[][2] = {{".html", "text/html; charset=utf-8"},
                                           {".css", "text/css; charset=utf-8"},
                                           {".svg", "image/svg+xml"}};
    for (size_t i = 0; i < SL_COUNT_OF(types); i++)
        if (strcmp(strrchr(name, '.'), types[i][0]) == 0) return types[i][1];
    return "text/javascript; charset=utf-8";
}

static sl_code write_file(sl_http_call *call) {
    static const char page[] = "index.html";
    sl_string name = call->name.size ? call->name : (sl_string){page, sizeof page - 1};
    const sl_builtin_file *file = sl_builtin_find(sl_dashboard_files, name);
    if (!file)
        return sl_call_fail(call, SL_NOT_FOUND, "the dashboard has no file %s",
                            sl_quoted(name).text);
    call->content_type = content_type(file->name);
    call->page_file = (sl_string){(const char *)file->data, file->size};
    return SL_OK;
}

const sl_route sl_route_dashboard = {&sl_dialect_tei, SL_ROUTE_PUBLIC, .write = write_file};
