/* Where a planned job could run, at what price, and how much room there is. */
#include "agent/backends/kube_steps.h"
#include "agent/planner/state.h"
#include "agent/prices/prices.h"
#include "agent/steering/selector.h"
#include "base/number.h"
#include "providers/kube/cluster.h"

#include <string.h>

static const msec place_life = 7 * DAY;

const char *places_why_not_steered(const struct job *job, bool can_stop)
{
    const struct workload *workload = job->workload;
    const struct plan_settings *settings = job->policy->plan;
    bool steers_when_parked = workload->steers_when_parked;
    bool replaces_pods = text_equal(workload->api_version, "apps/v1");
    if (!settings->steer)
        return "give it a worker group for each pool, or set plan.steer";
    if (job->workers.groups.count != 1 && !workload->restartable)
        return "plan.steer is for jobs with one worker group; tie each group to a pool instead";
    if (steers_when_parked && !settings->suspend && !workload->restartable)
        return "its template can change only while it is suspended; set plan.suspend";
    if (!workload->can_steer && !steers_when_parked)
        return "its pod template cannot be changed; use a kind with a worker group for each pool";
    const char *lack = kube_steering_lack(job);
    if (lack)
        return lack;
    if (!can_stop && !replaces_pods && !workload->restartable)
        return "its workers move only by being stopped; set min = 0, and plan.suspend if the job "
               "has a minimum of its own";
    return NULL;
}

static struct place *place_named(struct planned_job *planned, const char *name, bool add)
{
    for (int i = 0; i < planned->place_count; i++)
        if (text_equal(planned->places[i].name, name))
            return &planned->places[i];
    if (!add || planned->place_count == MOST_PLACES)
        return NULL;
    struct place *place = &planned->places[planned->place_count++];
    memset(place, 0, sizeof *place);
    text_copy(place->name, sizeof place->name, name);
    return place;
}

/* The safety net needs an on-demand place, however many spot zones are seen first. */
static bool has_room_for_spot(const struct planned_job *planned)
{
    int spot = 0;
    for (int i = 0; i < planned->place_count; i++)
        spot += text_starts(planned->places[i].name, "spot");
    return spot < MOST_PLACES - 1;
}

static struct place *place_of_pool(struct planned_job *planned, const struct job *job, int group,
                                   const struct pool *pool, bool add)
{
    char name[sizeof planned->places->name];
    const char *type = planned->steers_type ? pool->instance_type : "";
    if (planned->steers)
        text_format(name, sizeof name, "%s%s%s%s%s", pool->spot ? "spot" : "on-demand",
                    *type ? " " : "", type, *pool->zone ? " in " : "", pool->zone);
    else
        text_format(name, sizeof name, "group %s", job->workers.groups.items[group].spec->name);
    bool fits = !planned->steers || !pool->spot || has_room_for_spot(planned);
    return place_named(planned, name, add && fits);
}

int places_of_replica(const struct job *job, const struct planned_job *planned,
                      const struct replica *replica)
{
    if (!replica->node)
        return -1;
    struct pool pool = prices_pool_of(job->agent, replica->node);
    const struct place *place =
        place_of_pool((struct planned_job *)planned, job, replica->group, &pool, false);
    return place ? (int)(place - planned->places) : -1;
}

/* A place counts as its most expensive pool, and as spot if any of them is. */
static void add_pool(struct job *job, struct place *place, const struct pool *pool, double share,
                     msec now)
{
    bool is_first = place->seen != now;
    double price = prices_of_share(job->agent, pool, share).hourly;
    bool differs = !text_equal(place->pool.instance_type, pool->instance_type);
    place->has_types = !is_first && (place->has_types || differs);
    place->has_failed &= !differs;
    if (is_first || price > place->price) {
        place->pool = *pool;
        place->share = share;
        place->price = price;
    }
    place->mixed = !is_first && (place->mixed || place->spot != pool->spot);
    place->spot = place->mixed || pool->spot;
    place->seen = now;
}

/* NULL if it cannot be steered there. A JobSet's selector can change a label, but not lose it. */
static json_t *labels_to_reach(const struct job *job, json_t *labels)
{
    return job->workload->keeps_labels
               ? steered_labels_for_keeper(job->workers.groups.items[0].spec->shape->node_selector,
                                           labels)
               : json_incref(labels);
}

static void survey_nodes(const struct surveys *surveys, struct job *job,
                         struct planned_job *planned, int group, msec now)
{
    const struct survey *survey = planned->surveys[group];
    AUTO_FREE int64_t *rooms = surveys_room_for(surveys, survey, job);
    for (size_t i = 0; i < survey->sites.count; i++) {
        const struct site *site = &survey->sites.items[i];
        AUTO_JSON *labels = planned->steers ? labels_to_reach(job, site->selector) : NULL;
        bool is_usable = site->nodes && (labels || !planned->steers);
        struct place *place =
            is_usable ? place_of_pool(planned, job, group, &site->pool, true) : NULL;
        if (!place)
            continue;
        if (planned->steers && place->seen != now) {
            json_decref(place->selector);
            place->selector = json_incref(labels);
        }
        add_pool(job, place, &site->pool, site->share, now);
        place->group = group;
        place->room = (int)fmin((double)(place->room + rooms[i]), MOST_WORKERS);
    }
}

/* A group without nodes is known by the pools that its selector names, or from before. */
static void survey_named(struct job *job, struct planned_job *planned, int group, msec now)
{
    const struct candidate_pool *candidates;
    size_t count = prices_candidates(job, group, &candidates);
    struct place *place = place_of_pool(planned, job, group, NULL, count > 0);
    if (!place)
        return;
    place->group = group;
    bool has_nodes = place->seen == now;
    for (size_t i = 0; !has_nodes && i < count; i++)
        add_pool(job, place, &candidates[i].pool, candidates[i].share, now);
}

static void drop_stale(const struct job *job, struct planned_job *planned, msec now)
{
    int kept = 0;
    for (struct place *place = planned->places; place < planned->places + planned->place_count;
         place++) {
        bool is_steered = place->selector;
        bool by_type = json_object_get(place->selector, STEERED_TYPE);
        AUTO_JSON *labels =
            is_steered && planned->steers ? labels_to_reach(job, place->selector) : NULL;
        if (place->group >= 0 && (planned->steers ? labels != NULL : !is_steered) &&
            by_type == planned->steers_type && now - place->seen < place_life)
            planned->places[kept++] = *place;
        else
            json_decref(place->selector);
    }
    planned->place_count = kept;
}

static uint64_t sum_versions(const struct planned_job *planned)
{
    uint64_t sum = 0;
    for (int group = 0; group < MOST_GROUPS && planned->surveys[group]; group++)
        sum += planned->surveys[group]->version;
    return sum;
}

bool places_are_stale(const struct planned_job *planned)
{
    return planned->surveyed != sum_versions(planned);
}

void places_survey(struct surveys *surveys, struct job *job, struct planned_job *planned,
                   const struct evaluation *evaluation)
{
    msec now = evaluation->now;
    struct bounds bounds;
    bounds_of(job->policy, &evaluation->situation, &bounds);
    planned->steers = !places_why_not_steered(job, bounds.unheld_floor == 0);
    /* Without progress to measure, the cheapest type would pass for as fast as any. */
    planned->steers_type =
        planned->steers && job->policy->plan->steer_type && planned->goal.by_counter;
    enum steered_by steered = planned->steers_type ? STEERED_BY_TYPE
                              : planned->steers    ? STEERED_BY_PLACE
                                                   : STEERED_BY_NOTHING;
    /* The groups of a steered job go together, and would count the same nodes. */
    int groups = planned->steers ? 1 : (int)job->workers.groups.count;
    for (int group = 0; group < MOST_GROUPS; group++)
        surveys_hold(surveys, &planned->surveys[group],
                     group < groups ? job->workers.groups.items[group].shape : NULL, steered);
    surveys_catch_up(surveys);
    planned->surveyed = sum_versions(planned);

    for (int i = 0; i < planned->place_count; i++) {
        planned->places[i].room = 0;
        planned->places[i].group = planned->steers ? 0 : -1;
        planned->places[i].seen = time_earliest(planned->places[i].seen, now - 1);
    }
    for (int group = 0; group < groups; group++) {
        survey_nodes(surveys, job, planned, group, now);
        if (!planned->steers)
            survey_named(job, planned, group, now);
    }
    drop_stale(job, planned, now);
    /* A price that has gone stale is kept: the safety net must not fail with a price source. */
    for (struct place *place = planned->places; place < planned->places + planned->place_count;
         place++) {
        double price = prices_of_share(job->agent, &place->pool, place->share).hourly;
        place->price = price > 0 ? price : place->last_price;
        place->last_price = place->price;
    }
}

json_t *places_steering(const struct job *job, const struct place *place)
{
    return steering_changes(job->workers.groups.items[0].spec->shape->node_selector,
                            place->selector);
}

void places_clear(struct surveys *surveys, struct planned_job *planned)
{
    for (int group = 0; group < MOST_GROUPS; group++)
        surveys_hold(surveys, &planned->surveys[group], NULL, STEERED_BY_NOTHING);
    for (int i = 0; i < planned->place_count; i++)
        json_decref(planned->places[i].selector);
    planned->place_count = 0;
}
