/* Label selectors: from kubectl's syntax and from the API's objects. */
#include "base/cluster/labels.h"

#include "base/buf.h"
#include "base/intern.h"

#include <ctype.h>
#include <string.h>

enum {
    LONGEST_NAME = 63,
    LONGEST_PREFIX = 253,
    MOST_REQUIREMENTS = 256,
    MOST_VALUES = 10000,
};

/* No label can have this key. */
#define NODE_NAME_KEY "(node name)"

enum test {
    TEST_IN,
    TEST_NOT_IN,
    TEST_EXISTS,
    TEST_ABSENT,
    TEST_ABOVE,
    TEST_BELOW,
};

static const char *const test_names[] = {"In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"};

/* Its strings are interned. */
struct requirement {
    const char *key;
    enum test test;
    size_t count;
    const char **values; /* sorted, without repeats */
};

struct selector {
    struct requirement *requirements; /* sorted, without repeats */
    size_t count;
    char *text; /* NULL while there is no requirement */
};

static int compare_texts(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static int compare_requirements(const struct requirement *a, const struct requirement *b)
{
    int order = strcmp(a->key, b->key);
    if (!order)
        order = a->test != b->test ? (int)a->test - (int)b->test : (int)a->count - (int)b->count;
    for (size_t i = 0; !order && i < a->count; i++)
        order = strcmp(a->values[i], b->values[i]);
    return order;
}

static void requirement_clear(struct requirement *requirement)
{
    for (size_t i = 0; i < requirement->count; i++)
        intern_release(requirement->values[i]);
    free(requirement->values);
    intern_release(requirement->key);
}

static void write_requirement(struct buf *out, const struct requirement *requirement)
{
    static const char *const single[] = {"=", "!=", "", "", ">", "<"};
    bool is_set = requirement->count > 1;
    buf_add_text(out, requirement->test == TEST_ABSENT ? "!" : "");
    buf_add_text(out, requirement->key);
    if (is_set)
        buf_add_text(out, requirement->test == TEST_IN ? " in (" : " notin (");
    else
        buf_add_text(out, single[requirement->test]);
    for (size_t i = 0; i < requirement->count; i++) {
        buf_add_text(out, i ? "," : "");
        buf_add_text(out, requirement->values[i]);
    }
    buf_add_text(out, is_set ? ")" : "");
}

static struct selector *with_text(struct selector *selector)
{
    AUTO_BUF text = BUF(SIZE_MAX);
    for (size_t i = 0; i < selector->count; i++) {
        buf_add_text(&text, i ? "," : "");
        write_requirement(&text, &selector->requirements[i]);
    }
    text_replace(&selector->text, text.data);
    return selector;
}

static void add(struct selector *selector, const char *key, enum test test,
                const char *const *values, size_t count)
{
    struct requirement added = {intern_text(key), test, 0, NULL};
    if (count) {
        added.values = memcpy(xcalloc(count, sizeof *values), values, count * sizeof *values);
        qsort(added.values, count, sizeof *values, compare_texts);
    }
    for (size_t i = 0; i < count; i++)
        if (!added.count || !text_equal(added.values[i], added.values[added.count - 1]))
            added.values[added.count++] = intern_text(added.values[i]);

    size_t at = 0;
    while (at < selector->count && compare_requirements(&selector->requirements[at], &added) < 0)
        at++;
    if (at < selector->count && !compare_requirements(&selector->requirements[at], &added)) {
        requirement_clear(&added);
        return;
    }
    struct requirement *all = xrealloc(selector->requirements, selector->count + 1, sizeof added);
    memmove(all + at + 1, all + at, (selector->count++ - at) * sizeof added);
    all[at] = added;
    selector->requirements = all;
}

static bool add_checked(struct selector *selector, const char *key, enum test test,
                        const struct text_list *values, struct error *error)
{
    int64_t number;
    if (selector->count >= MOST_REQUIREMENTS || values->count > MOST_VALUES)
        return error_set(error, ERROR_INVALID,
                         "the selector is over the limit of %d requirements, or %d values in one",
                         MOST_REQUIREMENTS, MOST_VALUES);
    if (test <= TEST_NOT_IN && !values->count)
        return error_set(error, ERROR_INVALID, "the selector gives no value for \"%s\"", key);
    if (test >= TEST_ABOVE && (values->count != 1 || !text_to_int(values->items[0], &number)))
        return error_set(error, ERROR_INVALID, "\"%s\" can only be compared with a whole number",
                         key);
    bool has_values = test != TEST_EXISTS && test != TEST_ABSENT;
    add(selector, key, test, (const char *const *)values->items, has_values ? values->count : 0);
    return true;
}

struct selector *selector_new(void)
{
    return NEW(struct selector);
}

void selector_require(struct selector *selector, const char *key, const char *value)
{
    add(selector, key, TEST_IN, &value, 1);
    with_text(selector);
}

struct selector *selector_copy(const struct selector *selector)
{
    struct selector *copy = selector_new();
    for (size_t i = 0; i < selector->count; i++) {
        const struct requirement *requirement = &selector->requirements[i];
        add(copy, requirement->key, requirement->test, requirement->values, requirement->count);
    }
    return with_text(copy);
}

void selector_free(struct selector *selector)
{
    if (!selector)
        return;
    for (size_t i = 0; i < selector->count; i++)
        requirement_clear(&selector->requirements[i]);
    free(selector->requirements);
    free(selector->text);
    free(selector);
}

static struct selector *finish(struct selector *selector, bool is_sound)
{
    if (is_sound)
        return with_text(selector);
    selector_free(selector);
    return NULL;
}

static bool is_name(const char *text, size_t size, size_t longest)
{
    for (size_t i = 0; i < size; i++)
        if (!isalnum((unsigned char)text[i]) && (!i || i == size - 1 || !strchr("-_.", text[i])))
            return false;
    return size > 0 && size <= longest;
}

static bool is_key(const char *key)
{
    const char *slash = strchr(key, '/'), *name = slash ? slash + 1 : key;
    return (!slash || is_name(key, (size_t)(slash - key), LONGEST_PREFIX)) &&
           is_name(name, strlen(name), LONGEST_NAME);
}

static void skip_space(const char **at)
{
    *at += strspn(*at, " \t\r\n");
}

static bool take(const char **at, const char *token)
{
    skip_space(at);
    if (!text_starts(*at, token))
        return false;
    *at += strlen(token);
    return true;
}

static char *take_word(const char **at)
{
    skip_space(at);
    size_t size = strcspn(*at, " \t\r\n,=!()<>");
    *at += size;
    return xstrndup(*at - size, size);
}

static bool unexpected(const char *at, const char *expected, struct error *error)
{
    skip_space(&at);
    return error_set(error, ERROR_INVALID,
                     "expected %s %s%.30s%s; write a selector such as \"team=ml,env in (a,b)\"",
                     expected, *at ? "before \"" : "at the end", at, *at ? "\"" : "");
}

static bool parse_value(const char **at, struct text_list *values, struct error *error)
{
    char *value = take_word(at);
    VEC_PUSH(values, value);
    return !*value || is_name(value, strlen(value), LONGEST_NAME) ||
           error_set(error, ERROR_INVALID,
                     "\"%.70s\" cannot be a label's value; use up to 63 letters and digits, with "
                     "'-', '_' or '.' between them, and no quotes or wildcards",
                     value);
}

static bool parse_test(const char **at, enum test *test, struct text_list *values,
                       struct error *error)
{
    static const struct {
        const char *token;
        enum test test;
    } signs[] = {
        {"==", TEST_IN}, {"=", TEST_IN}, {"!=", TEST_NOT_IN}, {">", TEST_ABOVE}, {"<", TEST_BELOW}};
    for (size_t i = 0; i < COUNT_OF(signs); i++) {
        *test = signs[i].test;
        if (take(at, signs[i].token))
            return parse_value(at, values, error);
    }
    *test = TEST_EXISTS;
    if (!**at || **at == ',')
        return true;

    const char *start = *at;
    AUTO_FREE char *word = take_word(at);
    *test = text_equal_nocase(word, "in") ? TEST_IN : TEST_NOT_IN;
    if (*test != TEST_IN && !text_equal_nocase(word, "notin"))
        return unexpected(start, "=, !=, in, notin or a comma", error);
    if (!take(at, "("))
        return unexpected(*at, "'('", error);
    if (take(at, ")"))
        return true;
    do {
        if (!parse_value(at, values, error))
            return false;
    } while (take(at, ",") && values->count <= MOST_VALUES);
    return take(at, ")") || values->count > MOST_VALUES || unexpected(*at, "')'", error);
}

static bool parse_requirement(const char **at, struct selector *selector, struct error *error)
{
    bool negated = take(at, "!");
    AUTO_FREE char *key = take_word(at);
    if (!*key)
        return unexpected(*at, "a label's key", error);
    if (!is_key(key))
        return error_set(error, ERROR_INVALID,
                         "\"%.70s\" cannot be a label's key; write a selector such as \"team=ml\"",
                         key);
    CLEANUP(text_list_clear) struct text_list values = {0};
    enum test test = TEST_ABSENT;
    return (negated || parse_test(at, &test, &values, error)) &&
           add_checked(selector, key, test, &values, error);
}

struct selector *selector_parse(const char *text, struct error *error)
{
    struct selector *selector = selector_new();
    bool is_sound;
    do {
        is_sound = parse_requirement(&text, selector, error);
    } while (is_sound && take(&text, ","));
    return finish(selector, is_sound && (!*text || unexpected(text, "a comma", error)));
}

static bool malformed(struct error *error, const char *field)
{
    return error_set(error, ERROR_INVALID, "the selector has a malformed %s", field);
}

static bool read_expressions(struct selector *selector, const json_t *object, const char *field,
                             struct error *error)
{
    const json_t *expressions = json_at(object, field), *expression, *value;
    size_t i, j;
    if (expressions && !json_is_array(expressions))
        return malformed(error, field);
    json_array_foreach (expressions, i, expression) {
        const char *key = json_text_at(expression, "key");
        size_t test = 0;
        while (test < COUNT_OF(test_names) &&
               !text_equal(test_names[test], json_text_at(expression, "operator")))
            test++;
        if (text_equal(field, "matchFields"))
            key = text_equal(key, "metadata.name") ? NODE_NAME_KEY : NULL;
        if (!key || test == COUNT_OF(test_names))
            return malformed(error, field);
        CLEANUP(text_list_clear) struct text_list values = {0};
        json_array_foreach (json_at(expression, "values"), j, value) {
            if (!json_is_string(value))
                return malformed(error, field);
            text_list_add(&values, json_string_value(value));
        }
        if (!add_checked(selector, key, (enum test)test, &values, error))
            return false;
    }
    return true;
}

static bool read_labels(struct selector *selector, const json_t *object, struct error *error)
{
    json_t *pairs = json_at(object, "matchLabels"), *value;
    const char *key;
    if (!json_is_object(object) || (pairs && !json_is_object(pairs)))
        return malformed(error, "matchLabels");
    json_object_foreach (pairs, key, value) {
        char *text = (char *)json_string_value(value);
        if (!text)
            return malformed(error, "matchLabels");
        if (!add_checked(selector, key, TEST_IN, &(struct text_list){&text, 1, 1}, error))
            return false;
    }
    return true;
}

struct selector *selector_from_json(const json_t *object, struct error *error)
{
    struct selector *selector = selector_new();
    return finish(selector, read_labels(selector, object, error) &&
                                read_expressions(selector, object, "matchExpressions", error));
}

struct selector *selector_from_node_term(const json_t *term, struct error *error)
{
    struct selector *selector = selector_new();
    bool is_sound = read_expressions(selector, term, "matchExpressions", error) &&
                    read_expressions(selector, term, "matchFields", error);
    if (!selector->count)
        add(selector, NODE_NAME_KEY, TEST_ABSENT, NULL, 0);
    return finish(selector, is_sound);
}

json_t *selector_to_node_term(const struct selector *selector)
{
    json_t *term = json_object();
    for (size_t i = 0; i < selector->count; i++) {
        const struct requirement *requirement = &selector->requirements[i];
        bool is_field = text_equal(requirement->key, NODE_NAME_KEY);
        if (is_field && requirement->test == TEST_ABSENT)
            continue;
        json_t *entry = json_append_object(
            json_child_array(term, is_field ? "matchFields" : "matchExpressions"));
        json_set_text(entry, "key", is_field ? "metadata.name" : requirement->key);
        json_set_text(entry, "operator", test_names[requirement->test]);
        for (size_t j = 0; j < requirement->count; j++)
            json_array_append_new(json_child_array(entry, "values"),
                                  json_text(requirement->values[j]));
    }
    return term;
}

static bool holds(const struct requirement *requirement, const char *value)
{
    int64_t number, bound;
    switch (requirement->test) {
    case TEST_IN:
    case TEST_NOT_IN:
        return (value && bsearch(&value, requirement->values, requirement->count, sizeof value,
                                 compare_texts)) == (requirement->test == TEST_IN);
    case TEST_EXISTS:
        return value;
    case TEST_ABSENT:
        return !value;
    default:
        return text_to_int(value, &number) && text_to_int(requirement->values[0], &bound) &&
               (requirement->test == TEST_ABOVE ? number > bound : number < bound);
    }
}

bool selector_matches_node(const struct selector *selector, const struct labels *labels,
                           const char *node_name)
{
    for (size_t i = 0; i < selector->count; i++) {
        const struct requirement *requirement = &selector->requirements[i];
        bool is_name_test = node_name && text_equal(requirement->key, NODE_NAME_KEY);
        if (!holds(requirement, is_name_test ? node_name : labels_get(labels, requirement->key)))
            return false;
    }
    return true;
}

bool selector_matches(const struct selector *selector, const struct labels *labels)
{
    return selector_matches_node(selector, labels, NULL);
}

const char *selector_text(const struct selector *selector)
{
    return selector->text ? selector->text : "";
}

void selector_values(const struct selector *selector, const char *key, struct text_list *values)
{
    for (size_t i = 0; i < selector->count; i++) {
        const struct requirement *requirement = &selector->requirements[i];
        if (requirement->test != TEST_IN || !text_equal(requirement->key, key))
            continue;
        for (size_t j = 0; j < requirement->count; j++)
            text_list_add_once(values, requirement->values[j]);
    }
}

bool selector_next_equality(const struct selector *selector, size_t *cursor, const char **key,
                            const char **value)
{
    while (*cursor < selector->count) {
        const struct requirement *requirement = &selector->requirements[(*cursor)++];
        if (requirement->test == TEST_IN && requirement->count == 1) {
            *key = requirement->key;
            *value = requirement->values[0];
            return true;
        }
    }
    return false;
}
