/* libsndfile reads through the feed, which may already hold a pipe's first bytes. To the library a
 * pipe looks like a file that ends wherever it seeks past what has arrived. */
#include "formats/data/sound.h"

#include <endian.h>
#include <inttypes.h>
#include <pthread.h>
#include <sndfile.h>
#include <string.h>

/* A recorder that writes to a pipe claims no samples, or at least this many bytes of them. */
enum { UNKNOWN_BYTES = 0x7fff0000 };
enum { SHORTEST_START_BYTES = 48 }; /* a header, and the first samples, which the library checks */
enum { MOST_HEADER_BYTES = 16 << 20, TAG_HEADER_BYTES = 10 };
static const int64_t endless_bytes = INT64_C(1) << 60;

static bool is_pipe(const sl_sound *sound) { return sound->feed->file_bytes < 0; }

static sf_count_t length(void *context) {
    const sl_sound *sound = context;
    return is_pipe(sound) ? endless_bytes : sound->feed->file_bytes - sound->origin;
}

static sf_count_t tell(void *context) { return ((const sl_sound *)context)->position; }

static sf_count_t seek(sf_count_t offset, int whence, void *context) {
    sl_sound *sound = context;
    int64_t base = whence == SEEK_SET   ? 0
                   : whence == SEEK_CUR ? tell(sound)
                                        : length(sound),
            target;
    if (__builtin_add_overflow(base, offset, &target) || target < 0) return -1;
    return sound->position = target;
}

static int64_t read_pipe(sl_sound *sound, void *data, int64_t bytes) {
    sl_feed *feed = sound->feed;
    int64_t at = sound->position - sound->passed;
    if (at < 0 || at > (int64_t)sl_feed_size(feed) ||
        sl_feed_need(feed, (size_t)(at + bytes), &sound->failure) != SL_OK)
        return 0;
    bytes = SL_MIN(bytes, (int64_t)sl_feed_size(feed) - at);
    memcpy(data, sl_feed_data(feed) + at, (size_t)bytes);
    return bytes;
}

static int64_t read_file(sl_sound *sound, void *data, int64_t bytes) {
    const sl_feed *feed = sound->feed;
    bytes = SL_MAX(SL_MIN(bytes, length(sound) - sound->position), 0);
    sl_code code = sl_read_at(feed->fd, feed->name, data, bytes, sound->origin + sound->position,
                              &sound->failure);
    return code == SL_OK ? bytes : 0;
}

static sf_count_t read_bytes(void *data, sf_count_t bytes, void *context) {
    sl_sound *sound = context;
    int64_t got = (is_pipe(sound) ? read_pipe : read_file)(sound, data, bytes);
    sound->position += got;
    return got;
}

static void release_read_bytes(sl_sound *sound) {
    int64_t bytes = SL_MIN(sound->position - sound->passed, (int64_t)sl_feed_size(sound->feed));
    sound->feed->consumed += (size_t)bytes;
    sound->passed += bytes;
}

static sl_code pass_failure(const sl_sound *sound, sl_status *st) {
    if (sound->failure.code != SL_OK) *st = sound->failure;
    return sound->failure.code;
}

/* libsndfile keeps the outcome of every open in one place for the whole process. */
static pthread_mutex_t opening = PTHREAD_MUTEX_INITIALIZER;

static sl_code open_file(sl_sound *sound, SF_INFO *info, sl_status *st) {
    SF_VIRTUAL_IO io = {.get_filelen = length, .seek = seek, .read = read_bytes, .tell = tell};
    pthread_mutex_lock(&opening);
    sound->file = sf_open_virtual(&io, SFM_READ, info, sound);
    sl_code code = sound->file ? SL_OK
                               : sl_fail(st, SL_INVALID_INPUT, "%s: cannot read it as sound: %s",
                                         sound->feed->name, sf_strerror(NULL));
    pthread_mutex_unlock(&opening);
    SL_TRY(pass_failure(sound, st));
    return code;
}

/* 0 for compressed samples. */
static int64_t sample_bytes(int format) {
    int container = format & SF_FORMAT_TYPEMASK;
    if (container != SF_FORMAT_WAV && container != SF_FORMAT_WAVEX && container != SF_FORMAT_RF64)
        return 0;
    switch (format & SF_FORMAT_SUBMASK) {
    case SF_FORMAT_PCM_U8:
    case SF_FORMAT_ULAW:
    case SF_FORMAT_ALAW: return 1;
    case SF_FORMAT_PCM_16: return 2;
    case SF_FORMAT_PCM_24: return 3;
    case SF_FORMAT_PCM_32:
    case SF_FORMAT_FLOAT: return 4;
    case SF_FORMAT_DOUBLE: return 8;
    default: return 0;
    }
}

/* What follows the header is read as bare samples, past the 4 GiB that a header can count. */
static sl_code reopen_bare(sl_sound *sound, SF_INFO info, int64_t data_start, sl_status *st) {
    int order = info.format & SF_FORMAT_ENDMASK;
    info.format =
        SF_FORMAT_RAW | (info.format & SF_FORMAT_SUBMASK) | (order ? order : SF_ENDIAN_LITTLE);
    sf_close(sound->file);
    if (!is_pipe(sound)) sound->origin += data_start;
    sound->position = sound->passed = 0;
    SL_TRY(open_file(sound, &info, st));
    sound->frames = is_pipe(sound) ? INT64_MAX : info.frames;
    return SL_OK;
}

/* Looks at bytes before the library does; false if there are not as many. */
static bool peek(sl_sound *sound, int64_t at, void *data, int64_t bytes) {
    if (is_pipe(sound) && sl_feed_need(sound->feed, (size_t)at, &sound->failure) != SL_OK)
        return false;
    int64_t position = sound->position;
    sound->position = at;
    bool whole = read_bytes(data, bytes, sound) == bytes;
    sound->position = position;
    return whole;
}

/* Taggers put an ID3 tag before any sound file. The library then drops as many bytes of a WAV's
 * samples. */
static void hide_leading_tag(sl_sound *sound) {
    uint8_t head[TAG_HEADER_BYTES], last;
    if (!peek(sound, 0, head, sizeof head) || memcmp(head, "ID3", 3) != 0) return;
    int64_t bytes = 0;
    for (int i = 6; i < TAG_HEADER_BYTES; i++) bytes = bytes << 7 | (head[i] & 0x7f);
    bytes += TAG_HEADER_BYTES;
    if (bytes > MOST_HEADER_BYTES || !peek(sound, bytes - 1, &last, 1)) return;
    if (is_pipe(sound))
        sound->feed->consumed += (size_t)bytes;
    else
        sound->origin = bytes;
}

typedef struct {
    char name[4];
    uint32_t bytes; /* little-endian */
} chunk;

/* Where a RIFF file's samples begin, or 0. A pipe then holds all that comes before them, so the
 * library can seek over it. *out_riff_end is where the header says that the file ends. */
static int64_t find_samples(sl_sound *sound, int64_t *out_riff_end) {
    chunk head;
    if (!peek(sound, 0, &head, sizeof head) || memcmp(head.name, "RIFF", 4) != 0) return 0;
    *out_riff_end = (int64_t)sizeof head + le32toh(head.bytes);
    for (int64_t at = 12; at < MOST_HEADER_BYTES && peek(sound, at, &head, sizeof head);) {
        at += (int64_t)sizeof head;
        if (memcmp(head.name, "data", 4) == 0) return at;
        at += ((int64_t)le32toh(head.bytes) + 1) / 2 * 2;
    }
    return 0;
}

sl_code sl_sound_open(sl_sound *sound, sl_feed *feed, sl_status *st) {
    *sound = (sl_sound){.feed = feed};
    SF_INFO info = {0};
    /* A silent pipe must not keep others from opening their files. */
    if (is_pipe(sound)) SL_TRY(sl_feed_need(feed, SHORTEST_START_BYTES, st));
    hide_leading_tag(sound);
    int64_t riff_end = 0, data_start = find_samples(sound, &riff_end);
    SL_TRY(open_file(sound, &info, st));
    sound->rate = info.samplerate;
    sound->channels = info.channels;
    sound->frames = info.frames;
    if (!is_pipe(sound)) {
        /* A recorder that was interrupted has left the header that it wrote at the start. */
        bool unfinished = info.frames == 0 && data_start > 0 && riff_end <= data_start;
        return unfinished && sample_bytes(info.format) ? reopen_bare(sound, info, data_start, st)
                                                       : SL_OK;
    }
    sound->frame_bytes = sample_bytes(info.format) * info.channels;
    if (sound->frame_bytes == 0)
        return sl_fail(st, SL_UNSUPPORTED, "%s: through a pipe, sound must be an uncompressed WAV",
                       feed->name);
    release_read_bytes(sound);
    bool known = info.frames > 0 && info.frames < UNKNOWN_BYTES / sound->frame_bytes;
    return known ? SL_OK : reopen_bare(sound, info, data_start, st);
}

void sl_sound_close(sl_sound *sound) {
    if (sound->file) sf_close(sound->file);
    sound->file = NULL;
}

int64_t sl_sound_ready(const sl_sound *sound) {
    int64_t left = sound->frames - sound->taken;
    return is_pipe(sound) ? SL_MIN(left, (int64_t)sl_feed_size(sound->feed) / sound->frame_bytes)
                          : left;
}

sl_code sl_sound_take(sl_sound *sound, int64_t frames, sl_tensor *out_frames, sl_status *st) {
    sl_tensor taken = sl_tensor_shaped(SL_F32, 2, (sl_dim[]){frames, sound->channels});
    SL_TRY(sl_tensor_allocate(&taken, st));
    int64_t got = frames > 0 ? sf_readf_float(sound->file, taken.data, frames) : 0;
    sound->taken += got;
    if (is_pipe(sound)) release_read_bytes(sound);
    if (got == frames) {
        *out_frames = taken;
        return SL_OK;
    }
    sl_tensor_release(&taken);
    SL_TRY(pass_failure(sound, st));
    return sl_fail(st, SL_INVALID_INPUT, "%s: the sound is damaged or cut short at sample %" PRId64,
                   sound->feed->name, sound->taken);
}
