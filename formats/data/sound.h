/* Sound files, through libsndfile. Errors name the file. */
#pragma once

#include "engine/tensor.h"
#include "formats/data/feed.h"

/* It must not move once it is open. A frame is one sample of each channel. */
typedef struct {
    sl_feed *feed;
    int rate, channels;
    int64_t frames, taken; /* the first is INT64_MAX where a pipe's header does not know */

    void *file;          /* libsndfile's */
    int64_t frame_bytes; /* in a pipe */
    int64_t position;    /* where libsndfile reads next */
    int64_t passed;      /* bytes of a pipe that the feed no longer holds */
    int64_t origin;      /* bytes of a regular file that libsndfile is not shown */
    sl_status failure;   /* of the feed, which libsndfile cannot pass on */
} sl_sound;

/* Reads the header. A pipe must hold uncompressed samples. Close it after a failure too. */
sl_code sl_sound_open(sl_sound *sound, sl_feed *feed, sl_status *st);
void sl_sound_close(sl_sound *sound);

/* How many frames can be taken without waiting for a pipe. */
int64_t sl_sound_ready(const sl_sound *sound);
/* Takes some of those as float32 [frames, channels], with full scale at 1. */
sl_code sl_sound_take(sl_sound *sound, int64_t frames, sl_tensor *out_frames, sl_status *st);
