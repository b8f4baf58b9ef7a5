#include "tests/scenarios/rig/receiver.h"

#include <event2/buffer.h>
#include <event2/event.h>
#include <event2/http.h>
#include <netinet/in.h>

static void receive(struct evhttp_request *request, void *context)
{
    struct test_receiver *receiver = context;
    struct evbuffer *in = evhttp_request_get_input_buffer(request);
    AUTO_JSON *body =
        json_parse((const char *)evbuffer_pullup(in, -1), evbuffer_get_length(in), NULL);
    const json_t *alert = json_at(body, "data");
    if (!receiver->down) {
        json_decref(receiver->last);
        receiver->last = json_deep_copy(alert);
        buf_printf(&receiver->heard, "%s %s %s: %s\n", json_text_at(alert, "status"),
                   json_text_at(alert, "severity"), json_text_at(alert, "reason"),
                   json_text_at(alert, "action") ? json_text_at(alert, "action") : "");
    }
    evhttp_send_reply(request, receiver->down ? 503 : 200, "Done", NULL);
}

bool receiver_open(struct test_receiver *receiver, struct rig *rig)
{
    struct sockaddr_in address = {0};
    socklen_t size = sizeof address;
    *receiver = (struct test_receiver){rig, evhttp_new(loop_events(rig->loop)), .heard = BUF(MIB)};
    evhttp_set_gencb(receiver->server, receive, receiver);
    struct evhttp_bound_socket *bound =
        evhttp_bind_socket_with_handle(receiver->server, "127.0.0.1", 0);
    if (!bound || getsockname(evhttp_bound_socket_get_fd(bound), &address, &size) != 0)
        return false;
    text_format(receiver->config, sizeof receiver->config,
                "alerts = ({ name = 'ops'; url = 'http://127.0.0.1:%d/'; });",
                ntohs(address.sin_port));
    return true;
}

void receiver_clear(struct test_receiver *receiver)
{
    evhttp_free(receiver->server);
    buf_clear(&receiver->heard);
    json_decref(receiver->last);
}

const char *receiver_play(struct test_receiver *receiver, msec span)
{
    buf_reset(&receiver->heard);
    for (msec step = 20, passed = 0; passed < span; passed += step) {
        step = passed < 30 * SECOND ? step : 500;
        rig_play(receiver->rig, step);
        for (int turn = 0; turn < 3; turn++)
            event_base_loop(loop_events(receiver->rig->loop), EVLOOP_NONBLOCK);
    }
    return buf_text(&receiver->heard);
}
