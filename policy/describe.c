/* Decisions as sentences. */
#include "policy/decide.h"
#include "policy/migration/migration.h"
#include "policy/migration/place.h"

struct telling {
    const struct policy *policy;
    const struct situation *situation;
    const struct facts *facts;
    const struct job_state *state;
    const struct decision *decision;
    struct headcount count;
    struct buf *out;
};

static const char *const plain[REASON_COUNT] = {
    [REASON_RECLAIM_REPLACE] = "the doomed workers can start elsewhere now",
    [REASON_WORKER_LOST] = "workers were lost, and the operator does not replace them",
    [REASON_WORKERS_IDLE] = "the new workers stayed idle and never joined the training",
    [REASON_YIELD] = "another pod has waited for the room",
    [REASON_FAIR_SHARE] = "other jobs are owed their share",
    [REASON_NO_GAIN] = "more workers are not known to be worth it",
    [REASON_ALLOCATING] = "the room and the budgets are being shared out",
    [REASON_AWAITING_NODES] = "it trains on until the nodes for that are there",
    [REASON_BUDGET] = "the budget allows no more",
    [REASON_ROOM_RETURNED] = "it takes back the room that it gave up",
    [REASON_QUEUE_STOPPED] = "its queue has stopped it at a size that gputide set",
    [REASON_QUEUE_QUOTA] = "its queue admits no more",
    [REASON_PLAN] = "the plan asks for it",
    [REASON_SAFETY_NET] = "the deadline leaves no more slack",
    [REASON_RENEWAL] = "its floor is due to be asked for again",
    [REASON_FIXED_SIZE] = "its size is fixed, and nothing calls for a move",
    [REASON_NO_PLACE] = "it cannot go there",
    [REASON_PLACE_BACKOFF] = "the last try did not get all of its nodes",
    [REASON_NO_RULE] = "no rule is active",
    [REASON_AT_TARGET] = "the job has the size that it asks for",
    [REASON_RULE_HOLD] = "it holds the size",
    [REASON_ALLOWED_SIZES] = "no allowed size lies closer",
    [REASON_NO_NODE_FREED] = "that would empty no node, and no pod waits for the room",
    [REASON_NO_ROOM] = "no room for more is certain",
    [REASON_RECLAIM_RISK] = "its nodes are being reclaimed or are flagged at risk",
    [REASON_NODE_REMOVAL] = "a node is being removed",
    [REASON_FINISHING] = "a worker has succeeded, so the job is finishing",
    [REASON_STALLED] = "it makes no progress",
    [REASON_NOT_RECOVERED] = "progress has not returned since the last resize",
    [REASON_WORKERS_PENDING] = "some of its workers have been missing for too long already",
    [REASON_RAY_DRAIN] = "Ray is draining the workers that go, and they may still be saving",
    [REASON_INTERVAL] = "the scale interval is running",
    [REASON_WARMUP] = "the job is warming up",
    [REASON_DAILY_LIMIT] = "it has had its changes for the day",
    [REASON_BACKOFF] =
        "growth is backing off, because the last workers had to be withdrawn or got no node",
    [REASON_FLEET_BRAKE] = "too many jobs have shrunk at once",
    [REASON_FROZEN] = "a freeze window is open",
    [REASON_CHECKPOINTING] = "the job is writing a checkpoint",
    [REASON_PAUSED] = "resizing is paused",
    [REASON_WRITE_FAILED] = "the last write failed",
    [REASON_REVERTED] = "another writer has undone two resizes",
    [REASON_CLUSTER_UNKNOWN] = "the view of the cluster is not current",
    [REASON_STANDBY] = "another host holds the Lease",
    [REASON_JOURNAL_FAULT] = "the journal cannot be written",
};

static void tell_values(const struct telling *telling, const struct rule *rule, bool only_unknown)
{
    CLEANUP(text_list_clear) struct text_list names = {0};
    expr_names(rule->when, &names);
    expr_names(rule->until, &names);
    int told = 0;
    VEC_FOREACH (name, &names) {
        const struct fact *fact = facts_find(telling->facts, *name);
        if (only_unknown && fact->known)
            continue;
        buf_printf(telling->out, "%s%s ", told++ ? ", " : " (", *name);
        if (fact->known)
            buf_add_text(telling->out, fact_format(fact->value).text);
        else
            buf_printf(telling->out, "is unknown%s%s", fact->note ? ": " : "",
                       fact->note ? fact->note : "");
    }
    if (told)
        buf_add_text(telling->out, ")");
}

static void tell_rule(const struct telling *telling, int index, const char *verb, bool unknown)
{
    const struct rule *rule = policy_rule(telling->policy, (size_t)index);
    buf_printf(telling->out, "rule \"%s\" %s", rule->name, verb);
    tell_values(telling, rule, unknown);
}

static bool could_drop_doomed(const struct situation *situation)
{
    for (int i = 0; i < situation->group_count; i++) {
        const struct group_situation *group = &situation->groups[i];
        if (group->count.doomed && group->count.without_doomed < group->size)
            return true;
    }
    return false;
}

static void tell_reclaim(const struct telling *telling, enum reason reason)
{
    int doomed = telling->count.doomed;
    buf_printf(telling->out, "%d worker%s being reclaimed", doomed, doomed == 1 ? " is" : "s are");
    if (reason == REASON_RECLAIM)
        return;
    buf_add_text(telling->out, ", but ");
    if (telling->policy->on_preemption == ON_PREEMPTION_ALERT)
        buf_add_text(telling->out, "the policy only alerts");
    else if (telling->policy->on_preemption == ON_PREEMPTION_REPLACE)
        buf_add_text(telling->out, "no early replacement is possible");
    else if (telling->decision->size <= telling->decision->floor)
        buf_printf(telling->out, "the job is at its minimum of %d", telling->decision->floor);
    else if (could_drop_doomed(telling->situation))
        buf_add_text(telling->out,
                     "no allowed size drops a doomed worker and keeps the healthy ones");
    else
        buf_add_text(telling->out, "a shrink would remove a healthy worker");
}

static void tell_bounds(const struct telling *telling, enum reason reason)
{
    const struct decision *decision = telling->decision;
    bool low = decision->asked < decision->floor || decision->size < decision->floor;
    if (reason == REASON_HOLD && telling->situation->size_is_floor &&
        decision->wish == decision->asked)
        buf_add_text(telling->out, "no hold is left");
    else if (reason == REASON_HOLD && telling->situation->size_is_floor)
        buf_printf(telling->out, "a hold sets the floor to %d", decision->wish);
    else if (reason == REASON_HOLD)
        buf_printf(telling->out, "a hold keeps it at %d or %s",
                   low ? decision->floor : decision->cap, low ? "more" : "fewer");
    else if (reason == REASON_AT_MINIMUM)
        buf_printf(telling->out, "its minimum is %d", decision->floor);
    else if (reason == REASON_AT_MAXIMUM)
        buf_printf(telling->out, "its maximum is %d", decision->cap);
    else if (reason == REASON_GANG && decision->target <= decision->size)
        buf_printf(telling->out, "its gang needs %d workers", telling->situation->gang_floor);
    else if (reason == REASON_GANG && telling->situation->gang_least_growth > MOST_WORKERS)
        buf_add_text(telling->out, "its gang admits no more workers");
    else if (reason == REASON_GANG)
        buf_printf(telling->out, "its gang admits no step of fewer than %d workers",
                   telling->situation->gang_least_growth);
    else if (reason == REASON_OUT_OF_BOUNDS)
        buf_printf(telling->out, "%d is not among its allowed sizes, which run from %d to %d",
                   decision->size, decision->floor, decision->cap);
    else
        buf_printf(telling->out,
                   "the policy, the job's own bounds and its allowed sizes leave no size (at least "
                   "%d, at most %d); widen one of them",
                   decision->floor, decision->cap);
}

static void tell_reason(const struct telling *telling, enum reason reason)
{
    const struct decision *decision = telling->decision;
    if (migration_describe(telling->policy, telling->situation, telling->state, decision, reason,
                           telling->out))
        return;
    switch (reason) {
    case REASON_RULE:
        tell_rule(telling, decision->rule, "is active", false);
        break;
    case REASON_AWAITING_PLACE:
        buf_printf(telling->out, "there is proven room for only %d of its %d workers",
                   telling->situation->place.room, decision->size);
        break;
    case REASON_RULE_COUNTING:
        tell_rule(telling, decision->blocker, "is still counting", false);
        break;
    case REASON_FACT_UNKNOWN:
        if (decision->blocker >= 0)
            tell_rule(telling, decision->blocker, "cannot be evaluated", true);
        else if (decision->rule >= 0 &&
                 policy_rule(telling->policy, (size_t)decision->rule)->scale->kind ==
                     SCALE_EFFICIENT)
            buf_add_text(telling->out, "its efficient size is not known");
        else
            buf_add_text(telling->out, "there is no plan");
        break;
    case REASON_RECLAIM:
    case REASON_RECLAIM_NO_SHRINK:
        tell_reclaim(telling, reason);
        break;
    case REASON_RENDEZVOUS_HOST:
        buf_add_text(telling->out,
                     telling->count.host_doomed
                         ? "the rendezvous host is being reclaimed, and no resize can help"
                         : "the rendezvous host must stay");
        break;
    case REASON_HOLD:
    case REASON_AT_MINIMUM:
    case REASON_AT_MAXIMUM:
    case REASON_GANG:
    case REASON_OUT_OF_BOUNDS:
    case REASON_BOUNDS_CONFLICT:
        tell_bounds(telling, reason);
        break;
    case REASON_PENDING_TIMEOUT:
        buf_printf(telling->out, "only %d of %d workers ran within %s", telling->count.running,
                   decision->size, duration_format(telling->policy->pending_timeout).text);
        break;
    case REASON_ON_DEMAND:
        buf_printf(telling->out,
                   "it grew because spot was cheap, but %d of its %d workers %s on on-demand nodes",
                   telling->count.on_demand, decision->size,
                   telling->count.on_demand == 1 ? "is" : "are");
        break;
    case REASON_RESTART_BUDGET:
        buf_printf(telling->out,
                   "a shrink costs a restart: the launcher allows %d, %d are spent and %d are kept "
                   "in reserve; raise the job's maxRestarts or --max-restarts",
                   telling->situation->restarts_allowed, telling->state->restarts_spent,
                   telling->policy->restart_reserve);
        break;
    case REASON_IN_FLIGHT:
        buf_printf(telling->out, "the change from %d to %d is under way (%d running",
                   telling->state->rollout.from, telling->state->rollout.to,
                   telling->count.running);
        if (telling->count.surplus)
            buf_printf(telling->out, ", %d still stopping", telling->count.surplus);
        buf_add_text(telling->out, ")");
        break;
    default:
        buf_add_text(telling->out, plain[reason] ? plain[reason] : reason_name(reason));
        if (reason == REASON_AWAITING_NODES && decision->spot.is_meant)
            buf_add_text(telling->out, ", on spot");
    }
}

static void tell_move(const struct telling *telling, const char *verb)
{
    const struct place_plan *plan = &telling->decision->place;
    buf_printf(telling->out, "%s %s because ", verb, place_direction(plan->to));
    if (plan->retreats)
        buf_printf(telling->out, "its workers have had no nodes for %s",
                   duration_format(telling->policy->pending_timeout).text);
    else if (plan->rule >= 0)
        tell_rule(telling, plan->rule, "is active", false);
    else
        buf_add_text(telling->out, "no rule places it any more");
}

void policy_describe(const struct policy *policy, const struct situation *situation,
                     const struct facts *facts, const struct job_state *state,
                     const struct decision *decision, struct buf *out)
{
    const struct telling telling = {
        policy, situation, facts, state, decision, situation_count(situation), out,
    };
    enum reason reason = decision->reason;
    if (decision->trigger == REASON_PLACE) {
        tell_move(&telling, decision->action ? "it moves" : "wants to move");
        if (!decision->action) {
            buf_add_text(out, ", but ");
            tell_reason(&telling, reason);
        }
        return;
    }
    if (decision->action) {
        tell_reason(&telling, reason);
        if (decision->place.moves)
            tell_move(&telling, "; it moves");
        if (decision->limit == REASON_NO_NODE_FREED) {
            buf_printf(out, "; it goes to %d and not %d, as only whole nodes leave the bill",
                       decision->target, decision->asked);
        } else if (decision->limit &&
                   (decision->target != decision->asked || decision->target != decision->wish)) {
            buf_add_text(out, "; ");
            tell_reason(&telling, decision->limit);
        }
        return;
    }
    bool about_reclaim = reason == REASON_RECLAIM_NO_SHRINK || telling.count.host_doomed;
    bool rule_is_content = decision->rule >= 0 && decision->voluntary && reason != REASON_IN_FLIGHT;
    if (decision->trigger && !about_reclaim) {
        buf_printf(out, "wants %d because ",
                   decision->target != decision->size ? decision->target : decision->wish);
        tell_reason(&telling, decision->trigger);
        buf_add_text(out, ", but ");
    } else if (rule_is_content && !about_reclaim) {
        tell_reason(&telling, REASON_RULE);
        buf_add_text(out, "; ");
    }
    tell_reason(&telling, reason);
}
