/* An alert as the journal keeps it and the receivers get it. A record never changes. */
#pragma once

#include "agent/core/alert.h"

json_t *alert_record_new(const struct alert *alert, bool dry_run, wall_time now);
/* Gives a new record the address of its job's page, or the fleet's. `page_url` may be NULL. */
void alert_record_link(json_t *record, const char *page_url);
/* The same condition, for a receiver that hears of it only now. */
json_t *alert_record_renewal(json_t *record, wall_time now);
/* The same alert, in the words of `latest`. */
json_t *alert_record_revision(json_t *record, const json_t *latest);
json_t *alert_record_resolution(json_t *record, const char *how, wall_time now);

/* Whether something read from the journal has all that the formats rely on. */
bool alert_record_is_sound(const json_t *record);
bool alert_record_is_resolution(const json_t *record);
enum severity alert_record_severity(const json_t *record);
