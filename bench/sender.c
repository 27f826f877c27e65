/* usage: sender PORT REPLY_BYTES OPEN PER_WRITE SECONDS < MESSAGE
 * Sends one message again and again to a loopback port, with OPEN of them unanswered and up to
 * PER_WRITE in one write. It counts replies by their size, so that it costs the same whatever the
 * server. Prints the replies per second and the median microseconds from a write to the next read.
 */
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "engine/histogram.h"
#include "engine/units.h"

enum { BUFFER_BYTES = 1 << 16 };

static char outgoing[BUFFER_BYTES], incoming[BUFFER_BYTES];
static sl_histogram waits;

static int connect_to(int64_t port) {
    struct sockaddr_in address = {AF_INET, htons((uint16_t)port), {htonl(INADDR_LOOPBACK)}};
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    if (fd < 0 || setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) != 0 ||
        connect(fd, (struct sockaddr *)&address, sizeof address) != 0)
        return -1;
    return fd;
}

int main(int count, char *words[]) {
    if (count != 6) return 2;
    int64_t reply_bytes = strtoll(words[2], NULL, 10), most_open = strtoll(words[3], NULL, 10);
    int64_t per_write = strtoll(words[4], NULL, 10);
    int64_t size = (int64_t)fread(outgoing, 1, sizeof outgoing, stdin);
    if (reply_bytes < 1 || per_write < 1 || size < 1 || per_write > BUFFER_BYTES / size) return 2;
    for (int64_t i = 1; i < per_write; i++) memcpy(outgoing + i * size, outgoing, (size_t)size);
    int fd = connect_to(strtoll(words[1], NULL, 10));
    if (fd < 0) return 1;

    int64_t sent = 0, received_bytes = 0, start_ns = sl_now_ns(), now_ns = start_ns;
    while ((double)(now_ns - start_ns) < strtod(words[5], NULL) * 1e9) {
        for (int64_t room; (room = most_open - (sent - received_bytes / reply_bytes)) > 0;) {
            int64_t now_sent = SL_MIN(room, per_write);
            if (write(fd, outgoing, (size_t)(now_sent * size)) != now_sent * size) return 1;
            sent += now_sent;
        }
        ssize_t got = read(fd, incoming, sizeof incoming);
        if (got <= 0) return 1;
        received_bytes += got;
        int64_t before_ns = now_ns;
        now_ns = sl_now_ns();
        sl_histogram_add(&waits, now_ns - before_ns);
    }
    int64_t replies = received_bytes / reply_bytes;
    printf("%.0f %.3f\n", (double)replies * 1e9 / (double)(now_ns - start_ns),
           (double)sl_histogram_quantile(&waits, 0.5) / 1e3);
    return 0;
}
