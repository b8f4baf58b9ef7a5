/*
 * Who may read the port. A program sends the token as "Authorization: Bearer". So does the page,
 * once, to /login, and the browser then holds a cookie that is signed with the token. The service
 * keeps no sessions: a cookie outlives a restart, works on the standby, and ends with its token.
 */
#pragma once

#include "agent/api/web_server.h"

#define WEB_SESSION (14 * DAY)

/* Everybody may if `token` is NULL. */
bool web_login_allows(const struct web_request *request, const char *token, wall_time now);
/* These set the reply's cookie. The first is false unless the request has the token itself. */
bool web_login_begin(struct web_request *request, const char *token, wall_time now);
void web_login_end(struct web_request *request, const char *token);
