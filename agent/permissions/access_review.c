#include "agent/permissions/access_review.h"

#include "agent/permissions/rules.h"
#include "base/buf.h"
#include "providers/kube/api.h"

#include <string.h>

enum {
    MOST_CALLS = 16
};

/* Discovery if it has a path; else one verb of a grant. */
struct question {
    char *path;
    const struct role_rule *rule;
    const char *verb;
    bool denied;
};

struct asking {
    struct access_review *review;
    struct kube_call *call;
    size_t question;
};

struct access_review {
    struct agent *agent;
    bool background;
    access_done *done;
    void *context;

    struct role role;
    json_t *served; /* the keys are "resource.group" */
    bool discovered;
    VEC(struct question) questions;
    size_t asked, answered;
    struct asking askings[MOST_CALLS];
    struct access_result result;
};

void access_result_clear(struct access_result *result)
{
    VEC_FOREACH (lack, &result->lacks) {
        free(lack->text);
        free(lack->resource);
    }
    VEC_CLEAR(&result->lacks);
    *result = (struct access_result){0};
}

void access_review_cancel(struct access_review *review)
{
    if (!review)
        return;
    for (size_t i = 0; i < MOST_CALLS; i++)
        kube_cancel(review->askings[i].call);
    VEC_FOREACH (question, &review->questions)
        free(question->path);
    VEC_CLEAR(&review->questions);
    json_decref(review->served);
    role_clear(&review->role);
    free(review);
}

static char *full_name(const char *resource, const char *group)
{
    return xasprintf("%s%s%s", resource, *group ? "." : "", group);
}

static bool is_optional_group(const struct access_review *review, const char *group)
{
    VEC_FOREACH (rule, &review->role.rules)
        if (rule->optional && text_equal(rule->group, group))
            return true;
    return false;
}

static void take_groups(struct access_review *review, const json_t *body)
{
    const json_t *group, *version;
    size_t i, j;
    json_array_foreach (json_at(body, "groups"), i, group) {
        const char *name = json_text_at(group, "name");
        json_array_foreach (is_optional_group(review, name) ? json_at(group, "versions") : NULL, j,
                            version) {
            const char *text = json_text_at(version, "version");
            struct buf path = BUF(KIB);
            buf_printf(&path, "/apis/%s/", name);
            buf_add_url_encoded(&path, text ? text : "");
            VEC_PUSH(&review->questions, (struct question){.path = buf_take(&path)});
        }
    }
}

static void take_resources(struct access_review *review, const json_t *body)
{
    const char *version = json_text_at(body, "groupVersion");
    const json_t *item;
    size_t i;
    json_array_foreach (version ? json_at(body, "resources") : NULL, i, item) {
        const char *resource = json_text_at(item, "name");
        AUTO_FREE char *group = xstrndup(version, strcspn(version, "/"));
        AUTO_FREE char *name = full_name(resource ? resource : "", group);
        json_set_bool(review->served, name, true);
    }
}

/* Resources that are not installed are passed over. */
static void pose_verbs(struct access_review *review)
{
    review->discovered = true;
    VEC_FOREACH (rule, &review->role.rules) {
        AUTO_FREE char *name = full_name(rule->resource, rule->group);
        if (rule->optional && *rule->group && !json_object_get(review->served, name))
            continue;
        VEC_FOREACH (verb, &rule->reviewed_verbs)
            VEC_PUSH(&review->questions, (struct question){.rule = rule, .verb = *verb});
    }
}

static void note_lack(struct access_review *review, const struct role_rule *rule)
{
    bool enforcing = review->agent->config->settings->mode == MODE_ENFORCE;
    AUTO_BUF verbs = BUF(KIB);
    AUTO_BUF whys = BUF(KIB);
    VEC_FOREACH (question, &review->questions) {
        if (question->rule != rule || !question->denied)
            continue;
        if (enforcing || !text_list_has(&rule->write_verbs, question->verb))
            buf_printf(&verbs, "%s%s", verbs.size ? ", " : "", question->verb);
        else
            review->result.lacks_writes = true;
    }
    if (!verbs.size)
        return;
    VEC_FOREACH (why, &rule->whys)
        buf_printf(&whys, "%s%s", whys.size ? " and " : "", *why);
    char *name = full_name(rule->resource, rule->group);
    char *text = xasprintf("may not %s %s %s%s (needed %s)", verbs.data, name,
                           rule->namespace ? "in " : "cluster-wide",
                           rule->namespace ? rule->namespace : "", buf_text(&whys));
    VEC_PUSH(&review->result.lacks, (struct access_lack){text, name, rule->optional});
}

static void finish(struct access_review *review)
{
    VEC_FOREACH (rule, &review->role.rules)
        note_lack(review, rule);
    struct access_result result = review->result;
    access_done *done = review->done;
    void *context = review->context;
    access_review_cancel(review);
    done(context, result);
}

static json_t *review_of(const struct question *question)
{
    const struct role_rule *rule = question->rule;
    const char *slash = strchr(rule->resource, '/');
    return json_pack("{ss ss s{s{ss ss ss% ss* ss* ss*}}}", "apiVersion", "authorization.k8s.io/v1",
                     "kind", "SelfSubjectAccessReview", "spec", "resourceAttributes", "verb",
                     question->verb, "group", rule->group, "resource", rule->resource,
                     strcspn(rule->resource, "/"), "subresource", slash ? slash + 1 : NULL,
                     "namespace", rule->namespace, "name", rule->name);
}

static void on_answer(void *context, const json_t *body, const struct error *error);

static void ask_more(struct access_review *review)
{
    static const struct kube_resource reviews = {"authorization.k8s.io", "v1",
                                                 "selfsubjectaccessreviews", true};
    size_t width = review->background ? 1 : MOST_CALLS;
    for (size_t i = 0; i < width && review->asked < review->questions.count; i++) {
        struct asking *asking = &review->askings[i];
        if (asking->call)
            continue;
        const struct question *question = &review->questions.items[review->asked];
        AUTO_JSON *body = question->path ? NULL : review_of(question);
        *asking = (struct asking){.review = review, .question = review->asked++};
        asking->call = kube_send(review->agent->kube,
                                 &(struct kube_request){.verb = body ? KUBE_CREATE : KUBE_GET,
                                                        .resource = body ? &reviews : NULL,
                                                        .path = question->path,
                                                        .body = body,
                                                        .trial = true,
                                                        .background = review->background,
                                                        .done = on_answer,
                                                        .context = asking});
    }
}

static void on_answer(void *context, const json_t *body, const struct error *error)
{
    struct asking *asking = context;
    struct access_review *review = asking->review;
    struct question *question = &review->questions.items[asking->question];
    asking->call = NULL;
    review->answered++;
    if (error && !review->result.failed) {
        review->result.failed = true;
        review->result.error = *error;
    }
    if (error && !question->path) {
        finish(review);
        return;
    }
    if (!question->path)
        question->denied = !json_true_at(body, "status.allowed");
    else if (!error)
        (asking->question ? take_resources : take_groups)(review, body);
    if (review->answered == review->questions.count && !review->discovered)
        pose_verbs(review);
    if (review->answered == review->questions.count)
        finish(review);
    else
        ask_more(review);
}

struct access_review *access_review_start(struct agent *agent, bool background, access_done *done,
                                          void *context)
{
    struct access_review *review = NEW(struct access_review);
    *review = (struct access_review){.agent = agent,
                                     .background = background,
                                     .done = done,
                                     .context = context,
                                     .served = json_object()};
    role_gather(&review->role, agent->config, true);
    VEC_PUSH(&review->questions, (struct question){.path = xstrdup("/apis")});
    ask_more(review);
    return review;
}
