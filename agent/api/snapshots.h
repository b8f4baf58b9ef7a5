/*
 * The JSON routes. Every client gets the same snapshot until it is out of date, and snapshots of
 * one kind are made one at a time, with a pause after each in proportion to its cost. So the work
 * of the loop does not depend on how many clients there are, or on how often they ask.
 */
#pragma once

#include "agent/api/web_server.h"

struct agent;
struct snapshots;

enum snapshot_kind {
    SNAPSHOT_STATUS,  /* as `status --json` */
    SNAPSHOT_SERVICE, /* the same without the jobs */
    SNAPSHOT_JOB,     /* as `explain --json` */
    SNAPSHOT_LOG,     /* as `log --json` */
    SNAPSHOT_KINDS,
};

struct snapshots *snapshots_new(struct agent *agent);
/* No request may be waiting. Accepts NULL. */
void snapshots_free(struct snapshots *snapshots);
/* `job` is a name as the commands take it, or "". */
void snapshots_serve(struct snapshots *snapshots, enum snapshot_kind kind, const char *job,
                     struct web_request *request);
/* Refuses a request as these routes do: {"error": ...}. */
void snapshots_refuse(struct web_request *request, int status, const char *why);
