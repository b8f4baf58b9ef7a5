/* The value of `listen`. */
#pragma once

#include "base/error.h"

#include <sys/socket.h>

struct web_address {
    struct sockaddr_storage socket;
    int size;
    char text[80];
};

/* "127.0.0.1:9842", "[::1]:9842", "localhost:9842" or ":9842". The caller frees it. */
struct web_address *web_address_parse(const char *text, struct error *error);
bool web_address_is_loopback(const struct web_address *address);
