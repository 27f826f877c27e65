/* In place of sound.c in a build without libsndfile, where no sound file opens. */
#include "formats/data/sound.h"

static sl_code refuse(const sl_sound *sound, sl_status *st) {
    return sl_fail(st, SL_UNSUPPORTED,
                   "%s: this build reads no sound files; install libsndfile and build again",
                   sound->feed->name);
}

sl_code sl_sound_open(sl_sound *sound, sl_feed *feed, sl_status *st) {
    *sound = (sl_sound){.feed = feed};
    return refuse(sound, st);
}

void sl_sound_close(sl_sound *sound) { (void)sound; }

int64_t sl_sound_ready(const sl_sound *sound) { return sound->frames; }

sl_code sl_sound_take(sl_sound *sound, int64_t frames, sl_tensor *out_frames, sl_status *st) {
    (void)frames, (void)out_frames;
    return refuse(sound, st);
}
