/* Kinds that the configuration describes: resized through /scale, or by the path of their size. */
#pragma once

#include "providers/operators/kind.h"

struct custom_settings {
    struct origin origin;
    const char *name, *api_version, *plural;
    const char *size, *min, *max, *template, *selector, *suspend; /* paths */
    const char *job_label, *pod_labels, *index_label;
    struct text_list finished;
    bool stops_at_zero;
};
extern const struct section custom_kind_section;

/* `settings` are the values of custom_kind_section. They are copied. */
struct job_kind *custom_kind_new(const void *settings);
void custom_kind_free(struct job_kind *kind);
const char *custom_kind_name(const void *settings);
/* Whether the settings describe the same resource as this built-in kind. */
bool custom_kind_replaces(const void *settings, const struct job_kind *kind);
