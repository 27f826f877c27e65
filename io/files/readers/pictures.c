/* Whole files as rows: a folder's pictures, those that were named, or the one that a feed holds. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "engine/log.h"
#include "formats/data/listing.h"
#include "io/files/readers/shelf.h"

enum { MAX_FILE_BYTES = 64 << 20 }; /* as a message to a server */
enum { FILE_COLUMN, NAME, FOLDER, PATH };
static const char *const columns[] = {"file", "name", "folder", "path", NULL};

typedef struct {
    sl_listing listing; /* zeroed unless it is a folder */
    size_t next;        /* otherwise, of the paths */
} album;

/* A run may be writing its drafts into the folder. */
static bool is_finished(const char *name) { return !sl_path_ends_with(name, ".part"); }

static sl_code open_folder(sl_source *source, sl_status *st) {
    const char *format = source->dialect->format;
    const char *option = sl_dialect_word(source->dialect, "--format files", "'format: files'");
    bool all = format && strcmp(format, "files") == 0;
    int64_t others;
    SL_TRY(sl_listing_open(&((album *)source->state)->listing, source->name,
                           all ? is_finished : sl_path_is_picture, &source->expected_rows, &others,
                           st));
    if (source->expected_rows == 0 && (all || others == 0))
        return sl_fail(st, SL_INVALID_INPUT, "the folder %s has no files", source->name);
    if (source->expected_rows == 0)
        return sl_fail(st, SL_INVALID_INPUT,
                       "no file in the folder %s is named as a picture, such as .jpg or .png; %s "
                       "takes them all",
                       source->name, option);
    if (others > 0 && !all)
        sl_log(SL_LOG_INFO, "%s: leaves out %" PRId64 " file%s not named as pictures; %s takes all",
               source->name, others, others == 1 ? "" : "s", option);
    return SL_OK;
}

static sl_code check_picks(sl_source *source, bool is_folder, sl_status *st) {
    SL_EACH (pick, source->picks) {
        if (!pick->wanted) continue;
        sl_dtype dtype = pick->wanted->type.dtype;
        if (pick->columns.count == 0 && dtype != SL_BYTES)
            return sl_fail(st, SL_INVALID_INPUT,
                           "%s is a %s, but input '%s' is %s. Pictures go into an input of bytes, "
                           "which decode_image can read",
                           source->name, is_folder ? "folder" : "picture", pick->name,
                           sl_dtype_name(dtype));
        pick->type = sl_tensor_shaped(pick->columns.count ? SL_STRING : SL_BYTES, 1, &(sl_dim){-1});
    }
    return sl_find_fixed_columns(source, columns, st);
}

static sl_code open_pictures(sl_source *source, sl_status *st) {
    bool is_folder = sl_path_is_folder(source->paths.items[0]);
    sl_shelf_open(source, SL_STRING);
    /* Among many, one that is missing is a bad row. */
    if (!source->feed.name && source->paths.count == 1 && access(source->name, R_OK) != 0)
        return sl_fail(st, SL_INVALID_INPUT, "%s: %s", source->name, strerror(errno));
    SL_TRY(check_picks(source, is_folder, st));
    source->expected_rows = (int64_t)source->paths.count;
    return is_folder ? open_folder(source, st) : SL_OK;
}

static sl_code too_large(sl_status *st) {
    return sl_fail(st, SL_TOO_LARGE, "the file is larger than the limit of %d MiB",
                   MAX_FILE_BYTES >> 20);
}

static sl_code read_open(int fd, sl_page *page, sl_status *st) {
    struct stat file;
    if (fstat(fd, &file) != 0) return sl_fail(st, SL_IO, "%s", strerror(errno));
    if (!S_ISREG(file.st_mode)) return sl_fail(st, SL_INVALID_INPUT, "it is not a regular file");
    if (file.st_size > MAX_FILE_BYTES) return too_large(st);
    char *room = sl_page_room(page, (size_t)file.st_size);
    if (!room) return sl_no_memory(st);
    SL_TRY(sl_read_at(fd, "it", room, file.st_size, 0, st));
    page->bytes.count += (size_t)file.st_size;
    return SL_OK;
}

static sl_code read_contents(const sl_source *source, const char *path, sl_pick *pick,
                             sl_status *st) {
    if (source->feed.name) {
        sl_pick_text(pick, (sl_string){sl_feed_data(&source->feed), sl_feed_size(&source->feed)});
        return SL_OK;
    }
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC); /* a named pipe must not block */
    if (fd < 0) return sl_fail(st, SL_INVALID_INPUT, "%s", strerror(errno));
    sl_code code = read_open(fd, &pick->data, st);
    close(fd);
    sl_pick_end_text(pick);
    return code;
}

static sl_string column_of(size_t column, const char *path, size_t root_bytes) {
    const char *file = path + root_bytes, *slash = strrchr(file, '/');
    if (column == FOLDER) return (sl_string){file, slash ? (size_t)(slash - file) : 0};
    const char *start = column == PATH ? path : column == NAME && slash ? slash + 1 : file;
    return (sl_string){start, strlen(start)};
}

static sl_code add_file(sl_source *source, const char *path, size_t root_bytes, sl_status *st) {
    sl_status why = {SL_OK};
    SL_EACH (pick, source->picks) {
        if (pick->cells.count == 0) {
            if (why.code == SL_OK) why.code = read_contents(source, path, pick, &why);
        } else if (pick->wanted) {
            sl_page_utf8(&pick->data, column_of(pick->cells.items[0], path, root_bytes));
            sl_pick_end_text(pick);
        } else {
            sl_pick_keep(pick, SL_KEPT_TEXT, column_of(pick->cells.items[0], path, root_bytes));
        }
    }
    sl_pick_text(&source->places, column_of(PATH, path, 0));
    return sl_shelve(source, 0, &why, st);
}

static sl_code scan_feed(sl_source *source, sl_status *st) {
    if (sl_feed_size(&source->feed) > MAX_FILE_BYTES) {
        too_large(st);
        return sl_context(st, "%s", source->name);
    }
    if (!source->feed.ended || source->complete) return SL_OK;
    source->complete = true;
    return add_file(source, source->name, 0, st);
}

static sl_code scan(sl_source *source, int64_t wanted, sl_status *st) {
    album *a = source->state;
    if (source->feed.name) return scan_feed(source, st);
    while (!source->complete && sl_shelf_has_room(source, wanted)) {
        bool is_folder = a->listing.wants != NULL, found = a->next < source->paths.count;
        if (is_folder) SL_TRY(sl_listing_next(&a->listing, &found, st));
        source->complete = !found;
        if (found)
            SL_TRY(add_file(source, is_folder ? a->listing.path : source->paths.items[a->next++],
                            a->listing.root_bytes, st));
    }
    return SL_OK;
}

static void close_pictures(sl_source *source) {
    sl_listing_close(&((album *)source->state)->listing);
}

const sl_reader sl_reader_pictures = {.unit = "file",
                                      .records = true,
                                      .state_bytes = sizeof(album),
                                      .open = open_pictures,
                                      .scan = scan,
                                      .take = sl_shelf_take,
                                      .close = close_pictures};
