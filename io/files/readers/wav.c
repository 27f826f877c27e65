/* Sound as an input's rows: a row is one sample, or one of each channel. */
#include <inttypes.h>
#include <math.h>

#include "engine/log.h"
#include "formats/data/sound.h"
#include "io/files/reader.h"

static sl_code check_fit(const sl_source *source, const sl_input_type *wanted, sl_status *st) {
    const char *name = source->feed.name;
    if (!sl_dtype_in(wanted->type.dtype, SL_FLOATS | SL_TYPE(SL_I16)))
        return sl_fail(st, SL_INVALID_INPUT,
                       "%s holds sound, but input '%s' is %s; sound goes into floats or int16",
                       name, wanted->name, sl_dtype_name(wanted->type.dtype));
    if (wanted->sample_rate && wanted->sample_rate != source->rate)
        return sl_fail(st, SL_INVALID_INPUT,
                       "%s is sampled at %" PRId64 " Hz, but input '%s' needs %" PRId64
                       " Hz; convert it, as with `sox IN -r %" PRId64 " OUT.wav`",
                       name, source->rate, wanted->name, wanted->sample_rate, wanted->sample_rate);
    return SL_OK;
}

/* A free second axis is samples more often than channels, unless the input says it is sound. */
static bool has_channel_axis(const sl_input_type *wanted) {
    return wanted->type.rank == 2 &&
           (wanted->type.shape[1] > 0 || wanted->pcm || wanted->sample_rate);
}

static sl_code open_wav(sl_source *source, sl_status *st) {
    const sl_input_type *wanted = source->picks.items->wanted;
    sl_sound *sound = source->state;
    SL_TRY(sl_sound_open(sound, &source->feed, st));
    source->rate = sound->rate;
    SL_TRY(check_fit(source, wanted, st));
    bool apart = has_channel_axis(wanted) && wanted->type.shape[1] != 1;
    sl_dim shape[] = {source->feed.file_bytes >= 0 ? sound->frames : -1,
                      apart ? sound->channels : 1};
    source->expected_rows = SL_MAX(shape[0], 0);
    source->picks.items->type = sl_tensor_shaped(wanted->type.dtype == SL_I16 ? SL_I16 : SL_F32,
                                                 1 + has_channel_axis(wanted), shape);
    if (!apart && sound->channels > 1)
        sl_log(SL_LOG_INFO, "%s has %d channels; input '%s' gets their average", source->feed.name,
               sound->channels, wanted->name);
    return SL_OK;
}

static sl_code scan(sl_source *source, int64_t wanted, sl_status *st) {
    (void)wanted, (void)st;
    const sl_sound *sound = source->state;
    source->ready = sl_sound_ready(sound);
    source->complete = source->feed.ended || sound->taken + source->ready == sound->frames;
    return SL_OK;
}

/* Each sample is the average of `group` of the file's. */
static void mix(const sl_tensor *to, const float *from, int group) {
    for (int64_t i = 0, count = sl_tensor_count(to); i < count; i++) {
        float sum = *from++;
        for (int channel = 1; channel < group; channel++) sum += *from++;
        float sample = sum / (float)group;
        if (to->dtype == SL_F32)
            ((float *)to->data)[i] = sample;
        else
            ((int16_t *)to->data)[i] =
                (int16_t)lrintf(fminf(fmaxf(sample * 32768, INT16_MIN), INT16_MAX));
    }
}

static sl_code take(sl_source *source, sl_haul *haul, sl_status *st) {
    const sl_pick *pick = source->picks.items;
    sl_sound *sound = source->state;
    sl_tensor frames, piece = pick->type;
    SL_TRY(sl_sound_take(sound, haul->rows, &frames, st));
    piece.shape[0] = haul->rows;
    sl_code code = sl_tensor_allocate(&piece, st);
    if (code == SL_OK) {
        mix(&piece, frames.data, piece.rank == 2 && piece.shape[1] > 1 ? 1 : sound->channels);
        haul->tensors[pick->slot] = piece;
    }
    sl_tensor_release(&frames);
    return code;
}

static void close_wav(sl_source *source) { sl_sound_close(source->state); }

const sl_reader sl_reader_wav = {.unit = "sample",
                                 .state_bytes = sizeof(sl_sound),
                                 .open = open_wav,
                                 .scan = scan,
                                 .take = take,
                                 .close = close_wav};
