/* What `status`, `explain` and `doctor` say about a job's share. */
#include "agent/core/findings.h"
#include "agent/sharing/budgets.h"
#include "agent/sharing/devices.h"
#include "agent/sharing/state.h"
#include "providers/kube/cluster.h"

#include <math.h>

enum {
    MOST_CAUSES = 16
};

struct tally {
    struct {
        const char *cause;
        bool is_shortage;
        int nodes;
    } causes[MOST_CAUSES];
    int count, nodes, usable, open;
};

static void count_cause(struct tally *tally, const char *cause, bool is_shortage)
{
    int at = 0;
    while (at < tally->count && !text_equal(tally->causes[at].cause, cause))
        at++;
    if (at == MOST_CAUSES)
        return;
    tally->count += at == tally->count;
    tally->causes[at].cause = cause;
    tally->causes[at].is_shortage = is_shortage;
    tally->causes[at].nodes++;
}

static struct tally take_tally(struct sharing *self, const struct pod_shape *shape)
{
    struct tally tally = {0};
    const struct cluster *cluster = self->agent->cluster;
    for (const struct kube_node *node = NULL; (node = cluster_next_node(cluster, node));) {
        const char *obstacle = sharing_node_is_closed(self->agent, node)
                                   ? "being reclaimed"
                                   : placement_obstacle(shape, &node->shape);
        const char *shortage = obstacle ? NULL : room_shortage(shape, node);
        tally.nodes++;
        tally.usable += !obstacle;
        if (obstacle || shortage)
            count_cause(&tally, obstacle ? obstacle : shortage, !obstacle);
        else
            tally.open++;
    }
    return tally;
}

/* Such as "of 9 nodes: 6 short of nvidia.com/gpu, 3 ruled out (taint)". */
static void tell_tally(const struct tally *tally, struct buf *out)
{
    buf_printf(out, "of %d node%s", tally->nodes, text_plural(tally->nodes));
    for (int i = 0; i < tally->count; i++) {
        buf_printf(out, "%s %d ", i ? "," : ":", tally->causes[i].nodes);
        if (tally->causes[i].is_shortage)
            buf_printf(out, "short of %s", tally->causes[i].cause);
        else
            buf_printf(out, "ruled out (%s)", tally->causes[i].cause);
    }
    if (tally->open)
        buf_printf(out, "%s %d with a free place", tally->count ? "," : ":", tally->open);
}

static char *gain_words(const struct job_demand *filed)
{
    const struct grant *grant = &filed->result.grant;
    const struct demand *demand = &filed->demand;
    if (grant->most >= grant->useful)
        return xasprintf("by its curve it gains next to nothing beyond %d", grant->useful);
    if (grant->most > demand->size)
        return xasprintf("its speed has to be measured at %d first", grant->most);
    return xstrdup("the gain would not repay a restart now");
}

static char *limit_words(struct sharing *self, const struct job *job)
{
    const struct job_result *result = &demand_of(job)->result;
    const struct grant *grant = &result->grant;
    const char *unmodelled = sharing_unmodelled(self, job);
    const char *own = grant->obstacle == OBSTACLE_UNCOUNTED  ? devices_uncounted(job)
                      : grant->obstacle == OBSTACLE_UNPRICED ? devices_share_fault(job)
                                                             : NULL;
    if (grant->limits.growth_limit == REASON_NO_GAIN)
        return gain_words(demand_of(job));
    if (grant->obstacle >= OBSTACLE_MONEY)
        return budgets_explain(job, grant->culprit, grant->obstacle, own);
    if (grant->obstacle == OBSTACLE_QUOTA)
        return xstrdup(result->quota);
    if (grant->obstacle == OBSTACLE_CAUTION && unmodelled)
        return xasprintf("gputide does not model %s, so it asks one step at a time", unmodelled);

    AUTO_BUF out = BUF(2 * KIB);
    if (grant->share > grant->limits.ceiling)
        buf_printf(&out, "its share is %d, once other pods have left", grant->share);
    else if (grant->obstacle == OBSTACLE_LOAD)
        buf_printf(&out, "its nodes are at max_load = %g", job->policy->max_load);
    else if (grant->least_growth > 1)
        buf_printf(&out,
                   "a restart is worth it only for %d more workers, and there is no such room",
                   grant->least_growth);
    else
        buf_add_text(&out, "no node that it can use has a free place");
    if (grant->limits.growth_limit == REASON_FAIR_SHARE && result->rival)
        buf_printf(&out, "; it competes with %s", result->rival);
    return buf_take(&out);
}

static char *shrink_words(const struct job *job, const struct job_result *result)
{
    const struct grant *grant = &result->grant;
    if (grant->limits.shrink_reason == REASON_BUDGET)
        return budgets_explain(job, grant->for_budget, OBSTACLE_NONE, NULL);
    if (grant->limits.shrink_reason == REASON_NO_GAIN)
        return xasprintf("it was faster with %d", grant->limits.shrink_to);
    return result->beneficiary ? xasprintf("%s %s", grant->for_waiter != NOBODY ? "pod" : "for",
                                           result->beneficiary)
                               : NULL;
}

void share_details(struct sharing *self, const struct job *job, struct evaluation *evaluation)
{
    struct job_demand *filed = demand_of(job);
    const struct share *share = &evaluation->situation.share;
    if (share->growth_limit) {
        free(filed->limit_words);
        evaluation->details[share->growth_limit] = filed->limit_words = limit_words(self, job);
    }
    if (share->shrink_reason) {
        free(filed->shrink_words);
        evaluation->details[share->shrink_reason] = filed->shrink_words =
            shrink_words(job, &filed->result);
    }
    if (filed->result.grant.deferred)
        evaluation->details[REASON_ALLOCATING] = quotas_state(self->quotas) == KUBE_WATCH_UNKNOWN
                                                     ? "the ResourceQuotas are not read yet"
                                                     : "other pods must land or leave first";
}

static const char *why_equal(const struct job *job)
{
    return job->policy->share_by == SHARE_BY_EQUAL ? "its policy has share_by = \"equal\""
           : policy_plans(job->policy)             ? "the planner sizes it"
                                                   : "its speed has not been measured";
}

static void describe_basis(const struct job *job, json_t *row)
{
    const struct job_demand *filed = demand_of(job);
    const struct grant *grant = &filed->result.grant;
    const struct demand_curve *curve = &filed->demand.curve;
    if (!grant->by_speed || !curve->reach) {
        if (filed->demand.shares && (job->policy->share_by == SHARE_BY_SPEED || grant->equal_share))
            module_remark(row, "share", "an equal one, as %s", why_equal(job));
        return;
    }
    json_set_int(row, "equal_share", grant->equal_share);
    json_set_int(row, "assured_share", grant->assured);
    AUTO_BUF out = BUF(KIB);
    buf_printf(&out, "%d by speed; an equal share is %d, and max_slowdown assures it of %d",
               grant->share, grant->equal_share, grant->assured);
    const double *rates = filed->rates.items;
    if (grant->share > 0 && grant->share < curve->reach)
        buf_printf(&out, "; one more worker would add %.0f%%",
                   100 * (rates[grant->share + 1] / rates[grant->share] - 1));
    if (grant->share > 0 && grant->share <= curve->reach && !isnan(curve->done)) {
        msec minutes =
            (msec)ceil(fmin(60 / rates[grant->share], (double)LONGEST_DURATION / MINUTE));
        buf_printf(&out, "; it has %s left", duration_format(minutes * MINUTE).text);
    }
    module_remark(row, "share", "%s", buf_text(&out));
}

void share_describe_job(void *context, struct job *job, bool in_full, json_t *row)
{
    struct sharing *self = context;
    const struct job_demand *filed = demand_of(job);
    if (!filed || !filed->result.is_made || !filed->groups.count || job->workers.unlisted)
        return;
    const struct demand *demand = &filed->demand;
    if (demand->fits || demand->yields || demand->budgets[0] != NOBODY ||
        demand->budgets[1] != NOBODY)
        json_set_int(row, "share", filed->result.grant.share);
    if (in_full)
        describe_basis(job, row);
    if (!in_full || !demand->fits)
        return;
    for (size_t i = 0; i < filed->groups.count && i < job->workers.groups.count; i++) {
        struct tally tally =
            take_tally(self, room_view_shape(self->view, filed->groups.items[i].kind));
        AUTO_BUF line = BUF(2 * KIB);
        if (filed->groups.count > 1 && filed->groups.count == job->workers.groups.count)
            buf_printf(&line, "for %s, ",
                       job->workers.groups.items[filed->about[i].place].spec->name);
        tell_tally(&tally, &line);
        module_remark(row, "room", "%s", buf_text(&line));
    }
    if (sharing_unmodelled(self, job))
        module_remark(row, "room", "gputide does not model %s, so it asks one step at a time",
                      sharing_unmodelled(self, job));
}

static void diagnose_setup(const struct sharing *self, struct doctor *doctor)
{
    const struct kube_settings *settings = self->agent->config->settings->kubernetes;
    if (settings && settings->namespaces.count)
        doctor_find(doctor, VERDICT_WARNING, "room",
                    "pods outside kubernetes.namespaces are not seen, so their room counts as free "
                    "and no job yields to them; remove `namespaces` if they share these nodes");
}

void share_diagnose(void *context, struct job *job, const struct evaluation *evaluation,
                    struct doctor *doctor)
{
    (void)evaluation;
    struct sharing *self = context;
    if (!job && self->view && self->sees_nodes)
        diagnose_setup(self, doctor);
    const struct job_demand *filed = job ? demand_of(job) : NULL;
    if (!filed || !filed->demand.fits || !filed->groups.count)
        return;
    if (sharing_unmodelled(self, job))
        doctor_find(doctor, VERDICT_WARNING, "room",
                    "gputide does not model %s, so the job grows one step at a time and takes no "
                    "room from others; use growth = \"request\" to ask for all at once",
                    sharing_unmodelled(self, job));
    struct tally tally = take_tally(self, room_view_shape(self->view, filed->groups.items[0].kind));
    AUTO_BUF line = BUF(2 * KIB);
    tell_tally(&tally, &line);
    if (tally.usable)
        doctor_find(doctor, VERDICT_OK, "room", "%s", buf_text(&line));
    else
        doctor_find(doctor, VERDICT_WARNING, "room",
                    "no node could take a worker (%s); if nodes come only for Pending pods, use "
                    "growth = \"request\"",
                    buf_text(&line));
}
