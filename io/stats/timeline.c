/* The format knows processes and their threads. Here the CPU is one process, with a thread for each
 * core, and each stage on an accelerator is another, with a thread for each stream. */
#include "io/stats/timeline.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "engine/alloc.h"
#include "formats/data/page.h"

enum { CPU_PROCESS = 1, WRITE_BYTES = 1 << 16 };

static const char opening[] = "{\"otherData\":{\"writer\":\"sluice\"";
static const char *const step_names[] = {"run", "team", "submit", "collect", "failed"};

typedef struct {
    int process, thread;
} track;

typedef struct {
    sl_page page;
    SL_ARRAY(track) named;
    int64_t start_ns;
} writer;

static bool holds_something_else(const char *path) {
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size == 0) return false;
    char head[sizeof opening - 1];
    FILE *file = fopen(path, "rbe");
    bool is_trace =
        file && fread(head, sizeof head, 1, file) == 1 && memcmp(head, opening, sizeof head) == 0;
    if (file) fclose(file);
    return !is_trace;
}

sl_code sl_timeline_open(sl_draft *draft, const char *path, sl_status *st) {
    if (holds_something_else(path))
        return sl_fail(st, SL_INVALID_INPUT,
                       "%s is not a trace and would be overwritten; choose another file", path);
    return sl_draft_open(draft, path, &(sl_inputs){0}, st);
}

/* Both numbers start at 1, because viewers take 0 for the kernel's idle task. */
static track track_of(const sl_trace_event *event) {
    if (event->track_kind == SL_TRACK_STREAM)
        return (track){CPU_PROCESS + 1 + event->stage->number, 1 + event->track};
    return (track){CPU_PROCESS, event->track_kind == SL_TRACK_LOOP ? 1 : 2 + event->track};
}

static void write_name(sl_page *page, const char *what, track place, const char *name) {
    sl_page_print(page,
                  "{\"ph\":\"M\",\"name\":\"%s\",\"pid\":%d,\"tid\":%d,\"args\":{\"name\":", what,
                  place.process, place.thread);
    sl_page_json_text(page, name);
    sl_page_word(page, "}},\n");
}

static void name_track(writer *w, const sl_trace_event *event, track place) {
    bool process_named = false;
    SL_EACH (known, w->named) {
        if (known->process != place.process) continue;
        if (known->thread == place.thread) return;
        process_named = true;
    }
    w->page.failed |= !sl_array_push(&w->named, place);
    const sl_traced_stage *stage = event->stage;
    bool on_stream = event->track_kind == SL_TRACK_STREAM;
    sl_text process = {""}, thread = {""};
    if (on_stream)
        sl_text_append(&process, "%s: %s/%s", stage->device, stage->pipeline, stage->name);
    if (!process_named)
        write_name(&w->page, "process_name", place, on_stream ? process.text : "cpu");
    sl_text_append(&thread, "%s %d", on_stream ? "stream" : "core", event->track);
    write_name(&w->page, "thread_name", place,
               event->track_kind == SL_TRACK_LOOP ? "loop" : thread.text);
}

static void write_event(writer *w, const sl_trace_event *event) {
    track place = track_of(event);
    name_track(w, event, place);
    sl_page_word(&w->page, "{\"ph\":\"X\",\"name\":");
    sl_page_json_text(&w->page, event->stage->name);
    sl_page_print(&w->page,
                  ",\"cat\":\"%s\",\"pid\":%d,\"tid\":%d,\"ts\":%.3f,\"dur\":%.3f,"
                  "\"args\":{\"rows\":%" PRId64 ",\"pipeline\":",
                  step_names[event->step], place.process, place.thread,
                  (double)(event->start_ns - w->start_ns) / 1e3,
                  (double)(event->end_ns - event->start_ns) / 1e3, event->rows);
    sl_page_json_text(&w->page, event->stage->pipeline);
    sl_page_word(&w->page, "}}");
}

static sl_code empty_page(sl_page *page, sl_draft *draft, sl_status *st) {
    if (page->failed) return sl_no_memory(st);
    SL_TRY(sl_draft_write(draft, page->bytes.items, page->bytes.count, st));
    page->bytes.count = 0;
    return SL_OK;
}

static sl_code write_all(writer *w, sl_draft *draft, const sl_trace *trace, sl_status *st) {
    sl_page_print(&w->page, "%s,\"forgotten\":%" PRIu64 "},\"traceEvents\":[", opening,
                  sl_trace_forgotten(trace));
    const sl_trace_event *event;
    for (size_t i = 0; (event = sl_trace_at(trace, i)); i++) {
        sl_page_word(&w->page, i ? ",\n" : "\n");
        write_event(w, event);
        if (w->page.bytes.count >= WRITE_BYTES) SL_TRY(empty_page(&w->page, draft, st));
    }
    sl_page_word(&w->page, "\n]}\n");
    SL_TRY(empty_page(&w->page, draft, st));
    SL_TRY(sl_draft_flush(draft, st));
    return sl_draft_commit(draft, st);
}

sl_code sl_timeline_write(sl_draft *draft, const sl_trace *trace, sl_status *st) {
    writer w = {.start_ns = sl_trace_start_ns(trace)};
    sl_code code = write_all(&w, draft, trace, st);
    sl_free(w.page.bytes.items);
    sl_free(w.named.items);
    return code;
}
