/*
 * Suspension for a kind that has no switch: its counts are set to 0, and what they were is noted on
 * the job in the same write. The job is then read as it was, so that its size is not forgotten.
 */
#pragma once

#include "providers/operators/writes.h"

/*
 * The object with its counts put back, or NULL unless gputide has zeroed them and nobody has
 * written `field` since. A new reference.
 */
json_t *zeroing_undone(const json_t *object, const char *field);
/* Both take an object of dotted paths and counts. */
void zeroing_begin(struct write *patch, const json_t *counts);
void zeroing_end(struct write *patch, const json_t *counts);
/* For a job whose one count is at `path`: writes the resize's size, and any suspension. */
void zeroing_write_size(struct write *patch, const struct workload *workload,
                        const struct resize *resize, const char *path);
