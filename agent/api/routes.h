/*
 * What the running service answers. Nothing here changes a job.
 *
 *   control.c     the socket that commands talk to; it passes each request to a route
 *   web.c         the read-only port: the live page and its JSON, metrics, health and the report
 *   overview.c    the JSON behind `status` and `explain`
 *   systemd.c     readiness and the watchdog
 *
 * Slow answers, such as a report or a search of the log, are made off the loop. Below are the
 * routes that belong to no module.
 */
#pragma once

#include "agent/core/control.h"

void route_status(struct control_request *request);
void route_explain(struct control_request *request);
void route_log(struct control_request *request);
