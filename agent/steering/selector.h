/* The part of a node selector that gputide steers by, as a JSON object of labels. */
#pragma once

#include "base/cluster/labels.h"

#define STEERED_ZONE "topology.kubernetes.io/zone"
#define STEERED_TYPE "node.kubernetes.io/instance-type"

/* The zone and the capacity type are steered. The instance type only by plan.steer_type. */
bool is_steered_label(const char *key, const char *value);
json_t *steered_labels_of_node(const struct labels *labels);
json_t *steered_labels_of_selector(const struct selector *selector);
/* What turns the selector's steered labels into `wanted`; null removes a key. Empty if they are. */
json_t *steering_changes(const struct selector *selector, const json_t *wanted);
/* Whether `labels` has each of `wanted`. */
bool steered_labels_include(const json_t *labels, const json_t *wanted);
/* Whether `wanted` lacks a key of `labels`. */
bool steered_labels_drop(const json_t *labels, const json_t *wanted);
/* Whether a label that is added can later be given another value, where it cannot be removed. */
bool steered_label_has_other_values(const char *key);
/*
 * For a selector that cannot lose a label: `wanted` without the labels that it could not leave
 * again. NULL if the selector has a label that rules `wanted` out.
 */
json_t *steered_labels_for_keeper(const struct selector *selector, const json_t *wanted);
/* The value that a capacity label has on spot nodes, or on the others. NULL if it has no such pair.
 */
const char *capacity_label_value(const char *key, bool spot);
