/* What `explain`, `check --live`, `doctor` and alerts say of a rule's `place`. */
#include "agent/core/alert.h"
#include "agent/core/findings.h"
#include "agent/placeholders/placeholders.h"
#include "agent/steering/state.h"
#include "policy/migration/place.h"

void placing_alert(struct job *job, const struct evaluation *evaluation)
{
    const struct decision *decision = &evaluation->decision;
    struct placed_job *placed = placed_job_of(job);
    enum reason barred = evaluation->situation.barred;
    char key[200];
    if (barred == REASON_CLUSTER_UNKNOWN || barred == REASON_STANDBY)
        return;
    text_format(key, sizeof key, "job/%s/no-place", job->uid);
    if (!placed || placed->to == placed->note.at || barred ||
        (placed->to && placed->route.staying >= decision->size)) {
        alert_resolve(job->agent, key, "it has moved, or no longer has to");
        if (placed)
            placed->waits_since = 0;
        return;
    }
    /* Spot nodes may stay away for days, and a dry run asks for none. */
    bool waits =
        decision->reason == REASON_AWAITING_PLACE && placed->to && !agent_is_dry_run(job->agent);
    if (waits && !placed->waits_since)
        placed->waits_since = evaluation->now;
    bool is_stuck = waits ? evaluation->now >= placed->waits_since + job->policy->pending_timeout
                          : decision->trigger == REASON_PLACE && placed->route.obstacle;
    if (!is_stuck)
        return;
    AUTO_FREE char *cause = job_describe(job, evaluation);
    alert_raise(job->agent, &(struct alert){.key = key,
                                            .reason = REASON_NO_PLACE,
                                            .severity = SEVERITY_WARNING,
                                            .job = job,
                                            .cause = cause,
                                            .action = "the job stays where it is"});
}

/* NULL if nothing is wrong with the rule's place. The caller frees it. */
static char *find_trouble(const struct placing *self, struct job *job, const struct rule *rule,
                          bool *is_certain)
{
    if (!rule_place(rule) || rule_place(rule) == placed_job_of(job)->note.at)
        return NULL;
    CLEANUP(route_clear) struct place_route route = {0};
    route_find(self, job, rule_place(rule), &route);
    *is_certain = route.obstacle == REASON_NO_PLACE;
    return *route.trouble ? xasprintf("rule \"%s\" %s move it %s: %s", rule->name,
                                      route.obstacle ? "cannot" : "may be unable to",
                                      place_direction(rule_place(rule)), route.trouble)
                          : NULL;
}

/* The surveys are those of its last real evaluation. */
static bool is_surveyed(const struct job *job)
{
    const struct placed_job *placed = job ? placed_job_of(job) : NULL;
    for (size_t i = 0; placed && i < job->workers.groups.count; i++)
        if (!placed->surveys[i] || !job->workers.groups.items[i].spec->shape)
            return false;
    return placed && job->workers.groups.count;
}

void placing_describe_job(void *context, struct job *job, bool in_full, json_t *row)
{
    if (!is_surveyed(job))
        return;
    const struct placed_job *placed = placed_job_of(job);
    const struct place_note *note = &placed->note;
    json_set_text(row, "place", note->at ? place_words[note->at - 1] : "own");
    if (note->at && in_full)
        module_remark(row, "place", "a rule moved it %s at %s%s", place_direction(note->at),
                      time_format(note->since).text,
                      note->at != PLACE_SPOT && note->left.count
                          ? "; preempt.rate is that of the spot pools that it left"
                          : "");
    for (size_t i = 0; i < job->policy->rules.count; i++) {
        AUTO_FREE char *trouble =
            find_trouble(context, job, policy_rule(job->policy, i), &(bool){0});
        if (trouble)
            json_array_append_new(json_child_array(row, "place_warnings"), json_text(trouble));
        if (trouble && in_full)
            module_remark(row, "place", "%s", trouble);
    }
}

void placing_diagnose(void *context, struct job *job, const struct evaluation *evaluation,
                      struct doctor *doctor)
{
    (void)evaluation;
    if (!is_surveyed(job))
        return;
    bool is_well = policy_places(job->policy);
    for (size_t i = 0; i < job->policy->rules.count; i++) {
        bool is_certain = false;
        AUTO_FREE char *trouble =
            find_trouble(context, job, policy_rule(job->policy, i), &is_certain);
        if (trouble)
            doctor_find(doctor, is_certain ? VERDICT_PROBLEM : VERDICT_WARNING, "place", "%s",
                        trouble);
        is_well &= !trouble;
    }
    if (is_well)
        doctor_find(doctor, VERDICT_OK, "place", "its rules can move it %s",
                    placeholders_are_configured(job->agent)
                        ? "once placeholders have its nodes"
                        : "into room that is free; with `placeholders`, nodes are bought for it");
}
