#include "agent/api/web_address.h"

#include "base/text.h"

#include <event2/util.h>
#include <string.h>

struct web_address *web_address_parse(const char *text, struct error *error)
{
    const char *colon = strrchr(text, ':');
    int64_t port;
    struct web_address address = {.size = sizeof address.socket};
    if (!colon || !text_to_int(colon + 1, &port) || port < 1 || port > UINT16_MAX) {
        error_set(error, ERROR_INVALID,
                  "it needs an address and a port from 1 to 65535, such as \"127.0.0.1:9842\"");
        return NULL;
    }
    AUTO_FREE char *host = xstrndup(text, (size_t)(colon - text));
    const char *ip = !*host ? "0.0.0.0" : text_equal_nocase(host, "localhost") ? "127.0.0.1" : host;
    text_format(address.text, sizeof address.text, "%s:%d", ip, (int)port);
    if ((strchr(ip, ':') && (*ip != '[' || !text_ends(ip, "]"))) || strlen(ip) > 64 ||
        evutil_parse_sockaddr_port(address.text, (struct sockaddr *)&address.socket,
                                   &address.size) != 0) {
        error_set(error, ERROR_INVALID,
                  "it needs an IP address before the port, such as \"127.0.0.1:9842\" or "
                  "\"[::1]:9842\"; \"0.0.0.0:9842\" is every IPv4 interface");
        return NULL;
    }
    struct web_address *copy = NEW(struct web_address);
    *copy = address;
    return copy;
}

bool web_address_is_loopback(const struct web_address *address)
{
    return text_starts(address->text, "127.") || text_starts(address->text, "[::1]:");
}
