/* The service's side of `gputide status` and `gputide explain`. */
#include "agent/api/job_listing.h"
#include "agent/api/overview.h"
#include "agent/api/routes.h"
#include "agent/core/agent.h"

enum {
    ROWS_PER_TURN = 50
};

void route_explain(struct control_request *request)
{
    struct error error;
    struct job *job =
        agent_find_job(request->agent, json_text_at(request->arguments, "job"), &error);
    if (job)
        control_reply(request, overview_of_job(job, true));
    else
        control_refuse(request, &error);
}

/* The jobs go out a line each. */
struct status_reply {
    struct control_request *request;
    struct job_listing listing;
};

static void send_row(void *context, json_t *row)
{
    control_send(((struct status_reply *)context)->request, row);
}

static void abandon(void *context)
{
    job_listing_cancel(&((struct status_reply *)context)->listing);
    free(context);
}

static void send_end(void *context)
{
    control_reply(((struct status_reply *)context)->request, json_pack("{sb}", "end", true));
    free(context);
}

void route_status(struct control_request *request)
{
    struct status_reply *reply = NEW(struct status_reply);
    reply->request = request;
    reply->listing = (struct job_listing){.agent = request->agent,
                                          .rows_per_turn = ROWS_PER_TURN,
                                          .add = send_row,
                                          .done = send_end,
                                          .context = reply};
    request->closed = abandon;
    request->context = reply;
    control_send(request, overview_of_agent(request->agent));
    job_listing_start(&reply->listing);
}
