#include "providers/ray/settings.h"

#include <string.h>

enum {
    MOST_PAIRS = 32
};

/* Resource names and `python` go into a shell command on the head, so they must be plain. */
static bool is_plain(const char *text)
{
    return *text && strlen(text) <= 200 &&
           !text[strspn(text,
                        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-.:/")];
}

/* "a=1,b=2". NULL if it is not that. */
static json_t *read_pairs(const char *text, bool as_amounts)
{
    AUTO_FREE char *copy = xstrdup(text);
    AUTO_JSON *pairs = json_object();
    for (char *rest = copy, *value; (value = strsep(&rest, ","));) {
        const char *key = text_trim(strsep(&value, "="));
        int64_t amount = 0;
        if (!*key && !value)
            continue;
        if (!value || !is_plain(key) || !is_plain(value = text_trim(value)) ||
            json_object_get(pairs, key) || json_object_size(pairs) == MOST_PAIRS ||
            (as_amounts && (!text_to_int(value, &amount) || amount < 1)))
            return NULL;
        json_object_set_new(pairs, key, as_amounts ? json_integer(amount) : json_string(value));
    }
    return json_object_size(pairs) ? json_incref(pairs) : NULL;
}

static void *parse_worker(const char *text, struct error *error)
{
    json_t *worker = read_pairs(text, true), *amount;
    const char *key;
    bool miscased = false;
    /* Ray would take "gpu" for a custom resource, which no node has. */
    json_object_foreach (worker, key, amount)
        miscased |= (text_equal_nocase(key, "GPU") && !text_equal(key, "GPU")) ||
                    (text_equal_nocase(key, "CPU") && !text_equal(key, "CPU"));
    if (worker && !miscased)
        return worker;
    json_decref(worker);
    error_set(error, ERROR_INVALID,
              "\"%.80s\" is not a worker's resources; write up to %d whole amounts under Ray's own "
              "names, such as \"GPU=1,CPU=4\"",
              text, MOST_PAIRS);
    return NULL;
}

static void *parse_labels(const char *text, struct error *error)
{
    json_t *labels = read_pairs(text, false);
    if (!labels)
        error_set(error, ERROR_INVALID,
                  "\"%.80s\" is not a set of labels; write up to %d, such as "
                  "\"team=research,tier=dev\"",
                  text, MOST_PAIRS);
    return labels;
}

static void release_pairs(void *pairs)
{
    json_decref(pairs);
}

static void check_settings(void *values, struct faults *faults)
{
    const struct ray_settings *settings = values;
    if (settings->python && !is_plain(settings->python))
        setting_fault(faults, settings, "python",
                      "`python` is one program's name or path, in letters, digits and _-.:/ only");
}

static const struct section pool_section = {
    .name = "pool",
    .size = sizeof(struct ray_pool_settings),
    .settings =
        (const struct setting[]){
            {SETTING(struct ray_pool_settings, cloud, WORD), .fallback = "other",
             .words = (const char *const[]){"other", "aws", "gcp", "azure", "alibaba", NULL}},
            {SETTING(struct ray_pool_settings, region, NAME)},
            {SETTING(struct ray_pool_settings, zone, NAME)},
            {SETTING(struct ray_pool_settings, instance_type, NAME), .required = true},
            {SETTING(struct ray_pool_settings, spot, BOOL), .fallback = "true"},
            {0},
        },
};

#define KEY(field, kind) SETTING(struct ray_settings, field, kind)

const struct section ray_section = {
    .name = "Ray cluster",
    .size = sizeof(struct ray_settings),
    .check = check_settings,
    .settings =
        (const struct setting[]){
            {KEY(name, NAME), .required = true},
            {KEY(url, URL), .required = true},
            {KEY(gcs, URL)},
            {KEY(worker, PARSED), .required = true, .parse = parse_worker,
             .release = release_pairs},
            {KEY(labels, PARSED), .parse = parse_labels, .release = release_pairs},
            {KEY(pool, GROUP), .section = &pool_section},
            {KEY(strict_budgets, BOOL), .fallback = "true"},
            {KEY(token, SECRET)},
            {KEY(ca_file, PATH)},
            {KEY(python, TEXT), .fallback = "python"},
            {KEY(poll, DURATION), .fallback = "10s", .least = 100, .most = HOUR},
            {KEY(renew, DURATION), .fallback = "5m", .least = SECOND, .most = DAY},
            {KEY(timeout, DURATION), .fallback = "2m", .least = SECOND, .most = HOUR},
            {0},
        },
};

struct pool ray_pool(const struct ray_pool_settings *settings)
{
    struct pool pool;
    memset(&pool, 0, sizeof pool);
    pool.cloud = settings->cloud;
    pool.spot = settings->spot;
    text_copy(pool.region, sizeof pool.region, settings->region ? settings->region : "");
    text_copy(pool.zone, sizeof pool.zone, settings->zone ? settings->zone : "");
    text_copy(pool.instance_type, sizeof pool.instance_type, settings->instance_type);
    return pool;
}
