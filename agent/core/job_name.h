/* How people name jobs: "name", "namespace/name" or "kind/namespace/name". */
#pragma once

#include "base/error.h"
#include "base/text.h"

struct workload;

/* In full. The caller frees it. */
char *job_name_of(const struct workload *workload);
/* Of a full name, to be freed; NULL outside Kubernetes. */
char *job_name_namespace(const char *full);
/* `full` is "Kind/namespace/name". The kind may be typed in any letter case. */
bool job_name_matches(const char *full, const char *typed);
/* Sets the error that lists `candidates`, and returns false. */
bool job_name_ambiguous(const char *typed, const struct text_list *candidates, struct error *error);
