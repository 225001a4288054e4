/* Prints spikeline's predictions, using libzmq and nothing else.
 *
 *   cc subscriber.c -lzmq -o subscriber && ./subscriber tcp://127.0.0.1:5571
 */
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <zmq.h>

enum { STATUS_OK = 1, STATUS_DEGRADED = 2, MAX_VALUES = 64, SILENCE_MS = 250 };

/* The fields of spikeline.v1.Prediction that move a cursor. */
typedef struct {
    uint64_t seq, status;
    size_t count;
    float values[MAX_VALUES];
} Prediction;

static int read_varint(const uint8_t **at, const uint8_t *end, uint64_t *value) {
    *value = 0;
    for (int shift = 0; *at < end && shift < 64; shift += 7) {
        *value |= (uint64_t)(**at & 127) << shift;
        if (*(*at)++ < 128) return 1;
    }
    return 0;
}

/* Skips the fields that it does not know. Floats are copied as they come, so the host must be little-endian. */
static int parse(const uint8_t *at, size_t size, Prediction *prediction) {
    const uint8_t *end = at + size;
    while (at < end) {
        uint64_t key, value;
        if (!read_varint(&at, end, &key)) return 0;
        int type = key & 7;
        if (type == 1 || type == 5) value = type == 1 ? 8 : 4;
        else if (!read_varint(&at, end, &value)) return 0;
        if (key == (1 << 3)) prediction->seq = value;
        if (key == (3 << 3)) prediction->status = value;
        if (type == 0) continue;
        if (value > (uint64_t)(end - at)) return 0;
        if (key == (4 << 3 | 2)) {
            if (value > sizeof prediction->values) return 0;
            memcpy(prediction->values, at, value);
            prediction->count = value / sizeof(float);
        }
        at += value;
    }
    return 1;
}

int main(int argc, char **argv) {
    void *socket = zmq_socket(zmq_ctx_new(), ZMQ_SUB);
    int yes = 1, silence = SILENCE_MS, heartbeat = 1000;
    /* Keep the newest message only, so that a slow loop never works through old ones. */
    zmq_setsockopt(socket, ZMQ_CONFLATE, &yes, sizeof yes);
    zmq_setsockopt(socket, ZMQ_RCVTIMEO, &silence, sizeof silence);
    zmq_setsockopt(socket, ZMQ_HEARTBEAT_IVL, &heartbeat, sizeof heartbeat);
    zmq_setsockopt(socket, ZMQ_SUBSCRIBE, "", 0);
    if (zmq_connect(socket, argc > 1 ? argv[1] : "tcp://127.0.0.1:5571") != 0) {
        fprintf(stderr, "cannot connect: %s\n", zmq_strerror(zmq_errno()));
        return 1;
    }
    for (;;) {
        uint8_t message[8192];
        Prediction prediction = {0};
        int size = zmq_recv(socket, message, sizeof message, 0);
        if (size < 0) {
            puts("stop: the daemon is silent");
        } else if ((size_t)size > sizeof message || !parse(message, size, &prediction)) {
            puts("stop: unreadable message");
        } else if (prediction.status != STATUS_OK && prediction.status != STATUS_DEGRADED) {
            printf("stop: status %d\n", (int)prediction.status);
        } else {
            printf("move %llu", (unsigned long long)prediction.seq);
            for (size_t i = 0; i < prediction.count; i++) printf(" %.9g", prediction.values[i]);
            putchar('\n');
        }
        fflush(stdout);
    }
}
