/* Kubernetes labels and label selectors. */
#pragma once

#include "base/json.h"
#include "base/text.h"

/* Immutable pairs, in the order of their keys. NULL is the empty set. */
struct labels;
/* Requirements that must all hold. */
struct selector;

/* The string members of a JSON object; with a `prefix`, only keys that start with it. */
struct labels *labels_from_json(const json_t *object, const char *prefix);
/* The same, for the keys that start with any of `prefixes`, which ends in NULL. */
struct labels *labels_from_json_among(const json_t *object, const char *const *prefixes);
void labels_free(struct labels *labels);
const char *labels_get(const struct labels *labels, const char *key);
/* Start `cursor` at 0. */
bool labels_next(const struct labels *labels, size_t *cursor, const char **key, const char **value);
bool labels_equal(const struct labels *a, const struct labels *b);
/* Whether it has each string member of the JSON object, which may be NULL. */
bool labels_include(const struct labels *labels, const json_t *wanted);

/* kubectl's syntax: "team=ml,tier!=dev,env in (a,b),!legacy". An empty text is refused. */
struct selector *selector_parse(const char *text, struct error *error);
/* A LabelSelector object, with matchLabels and matchExpressions (Gt and Lt too). */
struct selector *selector_from_json(const json_t *object, struct error *error);
/* A NodeSelectorTerm, with matchExpressions and matchFields. An empty one matches no node. */
struct selector *selector_from_node_term(const json_t *term, struct error *error);
/* The reverse. Without requirements on a node's name, it is a LabelSelector as well. */
json_t *selector_to_node_term(const struct selector *selector);
struct selector *selector_copy(const struct selector *selector);
/* Matches everything until something is required. */
struct selector *selector_new(void);
void selector_require(struct selector *selector, const char *key, const char *value);
void selector_free(struct selector *selector);
bool selector_matches(const struct selector *selector, const struct labels *labels);
bool selector_matches_node(const struct selector *selector, const struct labels *labels,
                           const char *node_name);
/* In kubectl's syntax; equal selectors give equal text. Valid while the selector is unchanged. */
const char *selector_text(const struct selector *selector);
/* Adds the values that an equality or `in` requirement allows for `key`. */
void selector_values(const struct selector *selector, const char *key, struct text_list *values);
/* Walks the requirements that allow exactly one value. Start `cursor` at 0. */
bool selector_next_equality(const struct selector *selector, size_t *cursor, const char **key,
                            const char **value);
