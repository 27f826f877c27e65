#include "io/rpc/inbox.h"

sl_scan_event sl_rpc_inbox_take(sl_rpc_inbox *inbox, sl_string *input, sl_string *out_message,
                                sl_status *st) {
    sl_scanner *scanner = &inbox->scanner;
    sl_string piece = {input->data};
    sl_scan_event event = sl_scan(scanner, input->data, input->size, &piece.size, st);
    input->data += piece.size;
    input->size -= piece.size;

    if (event == SL_SCAN_FOREIGN || scanner->message.refused) {
        sl_bytes_clear(&inbox->stored);
        return event;
    }
    if (event == SL_SCAN_MESSAGE && inbox->stored.count == 0) {
        *out_message = piece;
        return event;
    }
    if (!sl_bytes_append(&inbox->stored, piece.data, piece.size)) {
        sl_bytes_clear(&inbox->stored);
        scanner->message.refused = true;
        (void)sl_no_memory(st);
        return scanner->message.head_size ? SL_SCAN_REFUSED : SL_SCAN_FOREIGN;
    }
    *out_message = (sl_string){inbox->stored.items, inbox->stored.count};
    return event;
}
