/* A receiver of JSON alerts on loopback, for a rig's hosts. */
#pragma once

#include "tests/scenarios/rig/rig.h"

#define RECEIVER CLEANUP(receiver_clear) struct test_receiver

struct test_receiver {
    struct rig *rig;
    struct evhttp *server;
    char config[160]; /* the key `alerts` that names it */
    bool down;        /* it answers 503; change it at will */
    struct buf heard;
    json_t *last; /* the alert that it last took */
};

/* Declare it after the rig, and open it before the hosts start. */
bool receiver_open(struct test_receiver *receiver, struct rig *rig);
void receiver_clear(struct test_receiver *receiver);
/* Lets time pass, and gives a line "status severity reason: action" for each alert meanwhile. */
const char *receiver_play(struct test_receiver *receiver, msec span);
