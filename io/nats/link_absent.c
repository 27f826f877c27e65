/* Stands in for link.c in a build without libnats. */
#include "io/nats/link.h"

#include "engine/alloc.h"

sl_code sl_nats_link_open(const sl_nats_link_settings *settings, sl_nats_link **out_link,
                          sl_status *st) {
    (void)settings, (void)out_link;
    return sl_fail(st, SL_UNSUPPORTED, "this build has no NATS; install libnats and build again");
}

sl_nats_state sl_nats_link_state(sl_nats_link *link) {
    (void)link;
    return (sl_nats_state){0};
}

void sl_nats_link_send(sl_nats_link *link, sl_nats_message *message) {
    (void)link;
    sl_free(message);
}

void sl_nats_link_hush(sl_nats_link *link) { (void)link; }
void sl_nats_link_close(sl_nats_link *link) { (void)link; }
