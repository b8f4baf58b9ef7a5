#include "agent/steering/survey.h"

#include "agent/preemption/preemption.h"
#include "agent/prices/prices.h"
#include "agent/steering/selector.h"
#include "providers/kube/cluster.h"

#include <utlist.h>

/* What one node adds to one survey. */
struct tally {
    struct survey *survey;
    int site, room;
};

struct counted_node {
    char *name;
    bool is_marked, is_doomed;
    VEC(struct tally) tallies;
    UT_hash_handle hh;
};

struct surveys {
    struct agent *agent;
    struct cluster_listener listener;
    callback *nodes_changed;
    void *context;
    struct survey *all;
    struct counted_node *nodes;
    VEC(struct counted_node *) marked;
    uint64_t notices; /* the version of them that `is_doomed` has */
};

static struct selector *unsteered(const struct selector *selector, enum steered_by steered)
{
    struct selector *rest = selector_new();
    const char *key, *value;
    for (size_t cursor = 0; selector_next_equality(selector, &cursor, &key, &value);)
        if (!is_steered_label(key, value) &&
            !(steered == STEERED_BY_TYPE && text_equal(key, STEERED_TYPE)))
            selector_require(rest, key, value);
    return rest;
}

/* --- One node --- */

/* As if the `own` pods, which are on the node, were gone. */
static int room_on(const struct pod_shape *shape, const struct kube_node *node,
                   const struct kube_pod *const *own, size_t own_count)
{
    int64_t room = MOST_WORKERS;
    VEC_FOREACH (asked, &shape->requests) {
        int64_t left = resources_get(&node->shape.allocatable, asked->name);
        VEC_FOREACH (pod, &node->pods) {
            bool is_own = false;
            for (size_t i = 0; i < own_count; i++)
                is_own |= own[i] == *pod;
            if (!is_own && (*pod)->shape && left > 0)
                left -= resources_get(&(*pod)->shape->requests, asked->name);
        }
        if (asked->milli > 0 && left / asked->milli < room)
            room = left / asked->milli;
    }
    return room > 0 ? (int)room : 0;
}

static int site_of(const struct surveys *self, struct survey *survey, const struct node *node)
{
    double share = node_share(survey->shape, node);
    AUTO_JSON *selector = survey->unsteered ? steered_labels_of_node(node->labels) : NULL;
    if (survey->steered == STEERED_BY_TYPE && labels_get(node->labels, STEERED_TYPE))
        json_set_text(selector, STEERED_TYPE, labels_get(node->labels, STEERED_TYPE));
    struct site own = {.pool = prices_pool_of(self->agent, node), .share = share > 0 ? share : 1};
    VEC_FOREACH (site, &survey->sites)
        if (pool_equal(&site->pool, &own.pool) && site->share == own.share &&
            (!selector || json_equal(site->selector, selector)))
            return (int)(site - survey->sites.items);
    own.selector = json_incref(selector);
    VEC_PUSH(&survey->sites, own);
    return (int)survey->sites.count - 1;
}

static struct tally *tally_of(const struct counted_node *counted, const struct survey *survey)
{
    VEC_FOREACH (tally, &counted->tallies)
        if (tally->survey == survey)
            return tally;
    return NULL;
}

static void add_tally(const struct tally *tally, int sign)
{
    struct site *site = &tally->survey->sites.items[tally->site];
    site->nodes += sign;
    site->room += (int64_t)sign * tally->room;
}

/* With a NULL node, this only takes back what was counted. */
static void count_node(const struct surveys *self, struct survey *survey,
                       struct counted_node *counted, const struct kube_node *node)
{
    struct pod_shape shape = *survey->shape;
    if (survey->unsteered)
        shape.node_selector = survey->unsteered;
    struct tally now = {survey, .site = -1}, *before = tally_of(counted, survey);
    if (node && !placement_obstacle(&shape, &node->shape)) {
        now.site = site_of(self, survey, &node->shape);
        now.room = node->deleting || counted->is_doomed ? 0 : room_on(&shape, node, NULL, 0);
    }
    if (before ? before->site == now.site && before->room == now.room : now.site < 0)
        return;
    survey->version++;
    if (before) {
        add_tally(before, -1);
        *before = counted->tallies.items[--counted->tallies.count];
    }
    if (now.site >= 0) {
        add_tally(&now, 1);
        VEC_PUSH(&counted->tallies, now);
    }
}

/* --- Following the cluster --- */

static struct counted_node *find_node(const struct surveys *self, const char *name)
{
    struct counted_node *counted;
    HASH_FIND_STR(self->nodes, name, counted);
    return counted;
}

static void mark(struct surveys *self, const char *name)
{
    if (!self->all || !name)
        return;
    struct counted_node *counted = find_node(self, name);
    if (!counted) {
        counted = NEW(struct counted_node);
        counted->name = xstrdup(name);
        HASH_ADD_STR(self->nodes, name, counted);
    }
    if (!counted->is_marked)
        VEC_PUSH(&self->marked, counted);
    counted->is_marked = true;
}

static void drop_node(struct surveys *self, struct counted_node *counted)
{
    HASH_DEL(self->nodes, counted);
    VEC_CLEAR(&counted->tallies);
    free(counted->name);
    free(counted);
}

static void on_node_changed(void *context, const struct kube_node *node, bool gone)
{
    (void)gone;
    struct surveys *self = context;
    mark(self, node->shape.name);
    if (self->all)
        self->nodes_changed(self->context);
}

static void on_pod_changed(void *context, const struct kube_pod *pod, bool gone)
{
    (void)gone;
    mark(context, pod->node_name);
}

void surveys_doubt_all(struct surveys *self)
{
    const struct kube_node *node = NULL;
    while (self->all && (node = cluster_next_node(self->agent->cluster, node)))
        mark(self, node->shape.name);
}

static void follow_notices(struct surveys *self)
{
    if (self->notices == preemption_version(self->agent))
        return;
    self->notices = preemption_version(self->agent);
    for (struct counted_node *counted = self->nodes; counted; counted = counted->hh.next) {
        const struct kube_node *node = cluster_node(self->agent->cluster, counted->name);
        if (node && counted->is_doomed != preemption_node_doomed(self->agent, node))
            mark(self, counted->name);
    }
}

void surveys_catch_up(struct surveys *self)
{
    follow_notices(self);
    VEC_FOREACH (each, &self->marked) {
        struct counted_node *counted = *each;
        const struct kube_node *node = cluster_node(self->agent->cluster, counted->name);
        counted->is_marked = false;
        counted->is_doomed = node && preemption_node_doomed(self->agent, node);
        for (struct survey *survey = self->all; survey; survey = survey->next)
            count_node(self, survey, counted, node);
        if (!node)
            drop_node(self, counted);
    }
    self->marked.count = 0;
}

/* --- Holding surveys --- */

static bool is_of(const struct survey *survey, const struct pod_shape *shape,
                  enum steered_by steered)
{
    return survey && shape && survey->shape->digest == shape->digest && steered == survey->steered;
}

static struct survey *begin_survey(struct surveys *self, const struct pod_shape *shape,
                                   enum steered_by steered)
{
    struct survey *survey = NEW(struct survey);
    bool is_first = !self->all;
    survey->shape = pod_shape_hold(shape);
    survey->steered = steered;
    survey->unsteered = steered ? unsteered(shape->node_selector, steered) : NULL;
    DL_APPEND(self->all, survey);
    for (struct counted_node *counted = self->nodes; counted; counted = counted->hh.next)
        count_node(self, survey, counted, cluster_node(self->agent->cluster, counted->name));
    if (is_first)
        surveys_doubt_all(self);
    return survey;
}

static void end_survey(struct surveys *self, struct survey *survey)
{
    DL_DELETE(self->all, survey);
    for (struct counted_node *counted = self->nodes; counted; counted = counted->hh.next)
        count_node(self, survey, counted, NULL);
    VEC_FOREACH (site, &survey->sites)
        json_decref(site->selector);
    VEC_CLEAR(&survey->sites);
    selector_free(survey->unsteered);
    pod_shape_release(survey->shape);
    free(survey);
    while (!self->all && self->nodes)
        drop_node(self, self->nodes);
    if (!self->all)
        VEC_CLEAR(&self->marked);
}

void surveys_hold(struct surveys *self, struct survey **held, const struct pod_shape *shape,
                  enum steered_by steered)
{
    struct survey *before = *held, *survey = shape ? self->all : NULL;
    if (is_of(before, shape, steered))
        return;
    while (survey && !is_of(survey, shape, steered))
        survey = survey->next;
    *held = shape && !survey ? begin_survey(self, shape, steered) : survey;
    if (*held)
        (*held)->users++;
    if (before && !--before->users)
        end_survey(self, before);
}

static int by_node(const void *a, const void *b)
{
    return strcmp((*(const struct kube_pod *const *)a)->node_name,
                  (*(const struct kube_pod *const *)b)->node_name);
}

int64_t *surveys_room_for(const struct surveys *self, const struct survey *survey,
                          const struct job *job)
{
    int64_t *rooms = xcalloc(survey->sites.count + 1, sizeof *rooms);
    for (size_t i = 0; i < survey->sites.count; i++)
        rooms[i] = survey->sites.items[i].room;
    AUTO_FREE const struct kube_pod **own =
        xcalloc(job->workers.replicas.count + 1, sizeof(const struct kube_pod *));
    size_t count = 0;
    VEC_FOREACH (replica, &job->workers.replicas)
        if (replica->pod->node_name)
            own[count++] = replica->pod;
    qsort(own, count, sizeof(const struct kube_pod *), by_node);

    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && !by_node(own + first, own + end))
            end++;
        const struct kube_node *node = cluster_node(self->agent->cluster, own[first]->node_name);
        const struct counted_node *counted = find_node(self, own[first]->node_name);
        const struct tally *tally = node && counted ? tally_of(counted, survey) : NULL;
        if (tally && !node->deleting && !counted->is_doomed)
            rooms[tally->site] +=
                room_on(survey->shape, node, own + first, end - first) - tally->room;
    }
    return rooms;
}

struct surveys *surveys_new(struct agent *agent, callback *nodes_changed, void *context)
{
    struct surveys *self = NEW(struct surveys);
    *self = (struct surveys){
        .agent = agent,
        .listener = {.node_changed = on_node_changed,
                     .pod_changed = on_pod_changed,
                     .context = self},
        .nodes_changed = nodes_changed,
        .context = context,
    };
    if (agent->cluster)
        cluster_listen(agent->cluster, &self->listener);
    return self;
}

void surveys_free(struct surveys *self)
{
    if (self && self->agent->cluster)
        cluster_unlisten(self->agent->cluster, &self->listener);
    free(self);
}
