/* The top-level keys `listen` and `web`. */
#pragma once

#include "agent/api/web_address.h"
#include "agent/core/config.h"
#include "agent/core/findings.h"

struct web_security {
    struct origin origin;
    const char *token, *cert, *key; /* each may be NULL */
};

struct web_settings {
    struct origin origin;
    struct web_address *listen; /* NULL if the port is off */
    struct web_security *web;
};

extern const struct section web_section;

const struct web_settings *web_settings_in(const struct config *config);
void web_settings_diagnose(const struct config *config, wall_time now, struct doctor *doctor);
