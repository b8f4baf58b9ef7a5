#include "agent/core/job_name.h"

#include "agent/core/agent.h"
#include "agent/core/backend.h"

#include <string.h>

char *job_name_of(const struct workload *workload)
{
    if (!workload->namespace)
        return xasprintf("%s/%s", workload->kind_name, workload->name);
    return xasprintf("%s/%s/%s", workload->kind_name, workload->namespace, workload->name);
}

bool job_name_matches(const char *full, const char *typed)
{
    size_t length = strlen(full), wanted = strlen(typed);
    if (wanted >= length)
        return text_equal_nocase(full, typed);
    return full[length - wanted - 1] == '/' && text_equal(full + length - wanted, typed);
}

bool job_name_ambiguous(const char *typed, const struct text_list *candidates, struct error *error)
{
    AUTO_BUF names = BUF(4 * KIB);
    size_t shown = 0;
    for (; shown < candidates->count && names.size < 350; shown++)
        buf_printf(&names, "%s%s", shown ? ", " : "", candidates->items[shown]);
    if (shown < candidates->count)
        buf_printf(&names, " and %zu more", candidates->count - shown);
    return error_set(error, ERROR_INVALID, "\"%s\" could be %s; name one of them in full", typed,
                     buf_text(&names));
}

static void explain_absence(const struct agent *agent, const char *name, struct error *error)
{
    if (!agent->ready) {
        error_set(error, ERROR_TEMPORARY, "the cluster has not been read yet; see gputide status");
        return;
    }
    const char *slash = strrchr(name, '/');
    struct suggestion suggestion = {.typed = slash ? slash + 1 : name};
    BACKENDS_FOREACH (backend) {
        for (const struct workload *each = NULL; (each = backend->next(agent, each));) {
            AUTO_FREE char *full = job_name_of(each);
            if (!job_name_matches(full, name))
                continue;
            error_set(error, ERROR_MISSING,
                      "no policy selects %s, so it is left alone; give it labels that a policy's "
                      "selector matches",
                      full);
            return;
        }
    }
    const char *likeliest = NULL;
    for (const struct job *job = agent->jobs; job; job = job->hh.next) {
        suggestion_offer(&suggestion, job->workload->name);
        if (suggestion.best == job->workload->name)
            likeliest = job->name;
    }
    if (likeliest)
        error_set(error, ERROR_MISSING, "there is no job \"%s\"; did you mean %s?", name,
                  likeliest);
    else
        error_set(error, ERROR_MISSING, "there is no job \"%s\"; gputide status lists them", name);
}

struct job *agent_find_job(const struct agent *agent, const char *name, struct error *error)
{
    CLEANUP(text_list_clear) struct text_list candidates = {0};
    struct job *found = NULL;
    name = name ? name : "";
    for (struct job *job = agent->jobs; job; job = job->hh.next) {
        if (job_name_matches(job->name, name)) {
            text_list_add(&candidates, job->name);
            found = job;
        }
    }
    if (candidates.count > 1)
        job_name_ambiguous(name, &candidates, error);
    else if (!found)
        explain_absence(agent, name, error);
    return candidates.count == 1 ? found : NULL;
}

char *job_name_namespace(const char *full)
{
    const char *first = strchr(full, '/'), *last = strrchr(full, '/');
    return first == last ? NULL : xstrndup(first + 1, (size_t)(last - first - 1));
}
