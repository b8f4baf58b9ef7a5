#include "base/random.h"
#include "conf/reader.h"
#include "signals/preempt.h"
#include "tests/unit/test.h"

#include <string.h>

#define NOON ((msec)1785585600000) /* 2026-08-01T12:00:00Z */
#define HANDLER "aws-node-termination-handler/"
#define TAINT(key) "{'spec':{'taints':[{'key':'" key "'}]}}"
#define SCALE_DOWN(time)                                                                           \
    "{'spec':{'taints':[{'key':'ToBeDeletedByClusterAutoscaler','value':'" time "'}]}}"
#define CONDITION(type, is, text)                                                                  \
    "{'status':{'conditions':[{'type':'" type "','status':'" is "','message':'" text "'}]}}"

static const struct preempt_settings defaults = {.risk_lasts = 30 * MINUTE};
static const struct clock one_clock;

/* One node, and what is known about it. */
struct scene {
    struct incidents incidents;
    struct kube_node node;
    bool present;
    int losses, reclaims;
};

static json_t *parse(const char *quoted)
{
    AUTO_FREE char *text = xstrdup(quoted);
    test_requote(text);
    return json_parse(text, strlen(text), NULL);
}

static void changed(void *context, struct incident *incident, enum notice_class before)
{
    struct scene *scene = context;
    scene->losses += before < NOTICE_REMOVAL && incident->class >= NOTICE_REMOVAL;
}

static void counted(void *context)
{
    ((struct scene *)context)->reclaims++;
}

static void show(struct scene *scene, const char *changes, msec now)
{
    AUTO_JSON *object =
        parse("{'metadata':{'name':'n','uid':'u','creationTimestamp':'2026-08-01T00:00:00Z',"
              "'labels':{'karpenter.sh/capacity-type':'spot'}},"
              "'spec':{'providerID':'aws:///us-west-2a/i-1'},"
              "'status':{'conditions':[{'type':'Ready','status':'True'}]}}");
    AUTO_JSON *patch = parse(changes);
    CHECK_INT(json_object_update_recursive(object, patch), 0);
    kube_node_clear(&scene->node);
    scene->node = (struct kube_node){0};
    CHECK(kube_node_read(&scene->node, object, NULL));
    scene->present = true;
    incidents_see_node(&scene->incidents, &scene->node, false, now);
}

static void begin(struct scene *scene)
{
    *scene =
        (struct scene){.incidents = {&defaults, &one_clock, changed, counted, .context = scene}};
    show(scene, "{}", NOON);
}

static void end(struct scene *scene)
{
    incidents_clear(&scene->incidents);
    kube_node_clear(&scene->node);
}

static const struct kube_node *find(void *context, const char *name)
{
    struct scene *scene = context;
    return scene->present && text_equal(name, "n") ? &scene->node : NULL;
}

static struct outlook outlook_at(struct scene *scene, msec now)
{
    incidents_review(&scene->incidents, find, scene, now);
    return incident_outlook(incidents_on(&scene->incidents, "n"), NULL, now);
}

static bool hear(struct scene *scene, enum notice_class class, const char *key, msec time,
                 msec deadline, msec now)
{
    struct notice notice = {class, "i-1", key, key, time, deadline};
    return incidents_hear(&scene->incidents, &notice, find(scene, "n"), now);
}

TEST(preempt, each_sign_on_a_node_has_its_class)
{
    static const struct {
        const char *node;
        enum notice_class class;
    } signs[] = {
        {TAINT(HANDLER "spot-itn"), NOTICE_RECLAIM},
        {TAINT(HANDLER "rebalance-recommendation"), NOTICE_RISK},
        {TAINT(HANDLER "scheduled-maintenance"), NOTICE_DRAIN},
        {TAINT(HANDLER "asg-lifecycle-termination"), NOTICE_DRAIN},
        {TAINT("karpenter.sh/disrupted"), NOTICE_DRAIN},
        {TAINT("ToBeDeletedByClusterAutoscaler"), NOTICE_DRAIN},
        {TAINT("karpenter.sh/disruption"), NOTICE_DRAIN},
        {SCALE_DOWN("1785585000"), NOTICE_DRAIN},
        {SCALE_DOWN("1785326400"), NOTICE_NONE},
        {TAINT("aks-node-termination-handler/reboot"), NOTICE_DRAIN},
        {TAINT("node.cloudprovider.kubernetes.io/shutdown"), NOTICE_GONE},
        {TAINT("DeletionCandidateOfClusterAutoscaler"), NOTICE_NONE},
        {TAINT("cloud.google.com/impending-node-termination"), NOTICE_RECLAIM},
        {TAINT("aks-node-termination-handler/preempt"), NOTICE_RECLAIM},
        {TAINT("aks-node-termination-handler/freeze"), NOTICE_NONE},
        {TAINT("node.kubernetes.io/out-of-service"), NOTICE_GONE},
        {TAINT("node.kubernetes.io/unreachable"), NOTICE_NONE},
        {"{'spec':{'unschedulable':true}}", NOTICE_NONE},
        {"{'metadata':{'deletionTimestamp':'2026-08-01T12:00:00Z'}}", NOTICE_DRAIN},
        {"{'metadata':{'annotations':{'gputide/notice':'Reclaim'}}}", NOTICE_RECLAIM},
        {"{'metadata':{'annotations':{'gputide/notice':'soon'}}}", NOTICE_NONE},
        {CONDITION("Ready", "False", "[PLEG is slow, node is shutting down]"), NOTICE_RECLAIM},
        {CONDITION("Ready", "Unknown", "Kubelet stopped posting node status."), NOTICE_NONE},
        {CONDITION("InstanceExpired", "True", ""), NOTICE_RECLAIM},
        {CONDITION("InstanceExpired", "False", ""), NOTICE_NONE},
        {CONDITION("PreemptionScheduled", "True", "Preempt Started"), NOTICE_RECLAIM},
        {CONDITION("PreemptionScheduled", "True", "SpotRebalanceRecommendation Advisory"),
         NOTICE_RISK},
        {CONDITION("VMEventScheduled", "True", "Preempt Scheduled"), NOTICE_RECLAIM},
        {CONDITION("VMEventScheduled", "True", "Freeze Scheduled. Not a Reboot."), NOTICE_NONE},
        {CONDITION("VMEventScheduled", "True", "Reboot Started."), NOTICE_REMOVAL},
        {CONDITION("VMEventScheduled", "True", "Reboot Scheduled: Sat, 1 Aug 2026 12:05:00 GMT."),
         NOTICE_REMOVAL},
        {CONDITION("VMEventScheduled", "True",
                   "Redeploy Scheduled: Sat, 08 Aug 2026 12:00:00 GMT."),
         NOTICE_RISK},
        {"{'status':{'conditions':[{'type':'Ready','status':'True'},{'type':'VMEventScheduled',"
         "'status':'True','message':'Preempt Scheduled: Wed, 29 Jul 2026 12:00:00 GMT.'}]}}",
         NOTICE_NONE},
        {CONDITION("PreemptionScheduled", "True", "IMDS query failed"), NOTICE_NONE},
        {CONDITION("PreemptScheduled", "True", ""), NOTICE_RECLAIM},
        {CONDITION("PreemptScheduled", "Unknown", "IMDS query failed"), NOTICE_NONE},
        {CONDITION("TerminateScheduled", "True", ""), NOTICE_DRAIN},
        {"{'status':{'conditions':[{'type':'InstanceExpired','status':'True',"
         "'lastTransitionTime':'2026-07-29T12:00:00Z'}]}}",
         NOTICE_NONE},
    };
    for (size_t i = 0; i < COUNT_OF(signs); i++) {
        struct scene scene;
        begin(&scene);
        show(&scene, signs[i].node, NOON);
        test_check_int(outlook_at(&scene, NOON).class, signs[i].class, signs[i].node, __FILE__,
                       __LINE__);
        CHECK_INT(scene.reclaims, signs[i].class == NOTICE_RECLAIM);
        end(&scene);
    }
}

TEST(preempt, a_shutdown_off_spot_is_no_reclaim)
{
    struct scene scene;
    begin(&scene);
    show(&scene,
         "{'metadata':{'labels':{'karpenter.sh/capacity-type':'on-demand'}},'status':{'conditions':"
         "[{'type':'Ready','status':'False','message':'node is shutting down'}]}}",
         NOON);
    CHECK_INT(outlook_at(&scene, NOON).class, NOTICE_REMOVAL);
    CHECK_INT(scene.reclaims, 0);
    end(&scene);
}

TEST(preempt, the_shutdown_that_ends_a_drain_is_no_reclaim)
{
    struct scene scene;
    begin(&scene);
    show(&scene,
         "{'spec':{'taints':[{'key':'karpenter.sh/disrupted'}]},'status':{'conditions':"
         "[{'type':'Ready','status':'False','message':'node is shutting down'}]}}",
         NOON);
    CHECK_INT(outlook_at(&scene, NOON).class, NOTICE_REMOVAL);
    CHECK_INT(scene.reclaims, 0);
    end(&scene);
}

TEST(preempt, a_drain_that_an_older_journal_holds_as_a_removal_is_read_anew)
{
    AUTO_JSON *stored =
        parse("{'uid':'u','class':'removal','evidence':[{'class':'removal','standing':true,"
              "'key':'taint karpenter.sh/disrupted','cause':'x','time':1785585600000}],"
              "'told':[{'job':'j','about_action':true}]}");
    struct scene scene;
    begin(&scene);
    incidents_restore(&scene.incidents, "n", stored, SAME_CLOCK);
    CHECK(incident_told(scene.incidents.by_node, "j"));
    show(&scene, TAINT("karpenter.sh/disrupted"), NOON + MINUTE);
    CHECK_INT(outlook_at(&scene, NOON + MINUTE).class, NOTICE_DRAIN);
    end(&scene);
}

TEST(preempt, a_deadline_is_read_from_the_message_and_outlasts_the_nodes_silence)
{
    struct scene scene;
    begin(&scene);
    show(&scene,
         CONDITION("PreemptionScheduled", "True",
                   "Preempt Scheduled: Sat, 01 Aug 2026 12:00:12 GMT. EventId: 1"),
         NOON);
    CHECK_INT(outlook_at(&scene, NOON).deadline, NOON + 12 * SECOND);
    show(&scene, CONDITION("Ready", "Unknown", ""), NOON + MINUTE);
    CHECK_INT(outlook_at(&scene, NOON + HOUR).class, NOTICE_RECLAIM);
    end(&scene);
}

TEST(preempt, many_signals_in_any_order_make_one_loss)
{
    struct random random = {27};
    for (int round = 0; round < 200; round++) {
        struct scene scene;
        begin(&scene);
        int order[] = {0, 1, 1, 2, 3};
        for (int i = 0; i < 5; i++) {
            int pick = (int)random_between(&random, i, 4), signal = order[pick];
            order[pick] = order[i];
            msec now = NOON + i * SECOND;
            if (signal == 0)
                hear(&scene, NOTICE_RISK, "rebalance", NOON, 0, now);
            else if (signal == 1)
                hear(&scene, NOTICE_RECLAIM, "interruption", NOON, NOON + 2 * MINUTE, now);
            else if (signal == 2)
                show(&scene, TAINT(HANDLER "spot-itn"), now);
            else
                hear(&scene, NOTICE_GONE, "state", NOON, 0, now);
        }
        struct outlook outlook = outlook_at(&scene, NOON + MINUTE);
        CHECK_INT(outlook.class, NOTICE_GONE);
        CHECK_INT(outlook.deadline, NOON + 2 * MINUTE);
        CHECK_HAS(outlook.cause, "interruption");
        CHECK_INT(scene.losses, 1);
        CHECK_INT(scene.reclaims, 1);
        end(&scene);
    }
}

TEST(preempt, a_hint_expires_although_its_taint_stays)
{
    struct scene scene;
    begin(&scene);
    show(&scene, TAINT(HANDLER "rebalance-recommendation"), NOON);
    CHECK_INT(outlook_at(&scene, NOON + 29 * MINUTE).class, NOTICE_RISK);
    CHECK_INT(scene.incidents.next_review, NOON + 30 * MINUTE);
    CHECK_INT(outlook_at(&scene, NOON + 30 * MINUTE).class, NOTICE_NONE);
    CHECK_INT(outlook_at(&scene, NOON + 31 * MINUTE).class, NOTICE_NONE);
    CHECK_INT(scene.incidents.by_node->pool_risk_until, 0);
    show(&scene, "{}", NOON + HOUR);
    CHECK(!scene.incidents.by_node);
    end(&scene);
}

TEST(preempt, distant_maintenance_becomes_a_loss_only_shortly_before)
{
    struct scene scene;
    begin(&scene);
    hear(&scene, NOTICE_REMOVAL, "health", NOON, NOON + DAY, NOON);
    CHECK_INT(outlook_at(&scene, NOON).class, NOTICE_RISK);
    CHECK_INT(scene.incidents.by_node->pool_risk_until, 0);
    CHECK_INT(outlook_at(&scene, NOON + DAY - 10 * MINUTE).class, NOTICE_REMOVAL);
    CHECK(hear(&scene, NOTICE_NONE, "health", NOON + HOUR, 0, NOON + DAY));
    CHECK(!scene.incidents.by_node);
    end(&scene);
}

TEST(preempt, a_machine_that_outlives_its_notice_is_spared)
{
    struct scene scene;
    begin(&scene);
    CHECK(!hear(&scene, NOTICE_RECLAIM, "old", NOON - HOUR, NOON - 58 * MINUTE, NOON));
    show(&scene,
         "{'metadata':{'annotations':{'gputide/notice':'reclaim',"
         "'gputide/notice-deadline':'2026-08-01T12:02:00Z'}}}",
         NOON);
    CHECK_INT(outlook_at(&scene, NOON + 11 * MINUTE).class, NOTICE_RECLAIM);
    CHECK_INT(outlook_at(&scene, NOON + 12 * MINUTE).class, NOTICE_NONE);
    show(&scene,
         "{'metadata':{'annotations':{'gputide/notice':'reclaim',"
         "'gputide/notice-deadline':'2026-08-01T13:02:00Z'}}}",
         NOON + HOUR);
    CHECK_INT(outlook_at(&scene, NOON + HOUR).deadline, NOON + 62 * MINUTE);
    CHECK_INT(scene.losses, 2);
    end(&scene);
}

TEST(preempt, a_new_machine_under_an_old_name_starts_clean)
{
    static const char *const reborn =
        "{'metadata':{'uid':'v','creationTimestamp':'2026-08-01T12:03:00Z'}}";
    struct scene scene;
    begin(&scene);
    show(&scene, TAINT(HANDLER "spot-itn"), NOON);
    show(&scene, reborn, NOON + 3 * MINUTE);
    CHECK(!hear(&scene, NOTICE_RECLAIM, "late", NOON, NOON + 2 * MINUTE, NOON + 4 * MINUTE));
    CHECK_INT(outlook_at(&scene, NOON + 4 * MINUTE).class, NOTICE_NONE);
    CHECK_INT(scene.reclaims, 1);
    end(&scene);
}

TEST(preempt, a_late_notice_finds_a_deleted_node)
{
    struct scene scene;
    begin(&scene);
    incidents_see_node(&scene.incidents, &scene.node, true, NOON);
    scene.present = false;
    CHECK(hear(&scene, NOTICE_RECLAIM, "interruption", NOON, 0, NOON + MINUTE));
    CHECK_INT(scene.losses, 1);
    CHECK_INT(scene.reclaims, 1);
    CHECK_INT(outlook_at(&scene, NOON + HOUR).class, NOTICE_NONE);
    CHECK(!scene.incidents.by_node);
    end(&scene);
}

TEST(preempt, an_incident_survives_the_journal)
{
    struct scene scene;
    begin(&scene);
    show(&scene, TAINT(HANDLER "spot-itn"), NOON);
    VEC_PUSH(&scene.incidents.by_node->told, (struct told_job){.uid = xstrdup("job")});
    AUTO_JSON *stored = incident_to_json(scene.incidents.by_node, SAME_CLOCK);
    end(&scene);

    begin(&scene);
    incidents_restore(&scene.incidents, "n", stored, SAME_CLOCK);
    show(&scene, TAINT(HANDLER "spot-itn"), NOON + MINUTE);
    CHECK_INT(outlook_at(&scene, NOON + MINUTE).deadline, NOON + 2 * MINUTE);
    CHECK(incident_told(scene.incidents.by_node, "job") != NULL);
    CHECK_INT(scene.losses + scene.reclaims, 0);
    end(&scene);
}

TEST(preempt, a_disruption_dooms_its_pod_alone)
{
    static const struct {
        const char *disruption, *failure;
        bool cordoned;
        enum notice_class class;
    } signs[] = {
        {"TerminationByKubelet", "Terminated", false, NOTICE_RECLAIM},
        {"TerminationByKubelet", "Evicted", false, NOTICE_NONE},
        {"EvictionByEvictionAPI", NULL, true, NOTICE_DRAIN},
        {"EvictionByEvictionAPI", NULL, false, NOTICE_NONE},
        {"TerminationByKubelet", "Preempting", false, NOTICE_NONE},
        {"DeletionByTaintManager", NULL, false, NOTICE_DRAIN},
        {"DeletionByPodGC", NULL, false, NOTICE_GONE},
        {"PreemptionByScheduler", NULL, true, NOTICE_NONE},
    };
    for (size_t i = 0; i < COUNT_OF(signs); i++) {
        struct scene scene;
        begin(&scene);
        scene.node.shape.cordoned = signs[i].cordoned;
        struct kube_pod pod = {.uid = "p",
                               .node_name = "n",
                               .disruption = signs[i].disruption,
                               .failure = signs[i].failure};
        incidents_see_pod(&scene.incidents, &pod, &scene.node, NOON);
        CHECK_INT(incident_outlook(scene.incidents.by_node, "p", NOON).class, signs[i].class);
        CHECK_INT(incident_outlook(scene.incidents.by_node, "q", NOON).class, NOTICE_NONE);
        end(&scene);
    }
}

TEST(preempt, a_disruption_that_is_called_off_dooms_no_longer)
{
    struct scene scene;
    begin(&scene);
    struct kube_pod pod = {.uid = "p", .node_name = "n", .disruption = "DeletionByTaintManager"};
    scene.node.shape.ready = false;
    VEC_PUSH(&scene.node.pods, &pod);
    incidents_see_pod(&scene.incidents, &pod, &scene.node, NOON);
    incidents_review(&scene.incidents, find, &scene, NOON + HOUR);
    CHECK_INT(incident_outlook(scene.incidents.by_node, "p", NOON + HOUR).class, NOTICE_GONE);
    pod.disruption = NULL;
    incidents_review(&scene.incidents, find, &scene, NOON + HOUR + MINUTE);
    CHECK(!scene.incidents.by_node);
    VEC_CLEAR(&scene.node.pods);
    end(&scene);
}

TEST(preempt, an_event_is_dated_by_its_latest_sighting)
{
    AUTO_JSON *event = parse("{'reason':'SpotInterrupted','lastTimestamp':'2026-08-01T12:00:00Z',"
                             "'metadata':{'creationTimestamp':'2026-08-01T11:00:00Z'}}");
    CHECK_INT(sign_in_event(&defaults, event).deadline, NOON + 2 * MINUTE);
    json_set_text(event, "reason", "SpotRebalanceRecommendation");
    CHECK_INT(sign_in_event(&defaults, event).class, NOTICE_RISK);
    json_set_text(event, "reason", "RegisteredNode");
    CHECK_INT(sign_in_event(&defaults, event).class, NOTICE_NONE);
}

TEST(preempt, configured_signals_come_before_the_built_in_ones)
{
    const struct section *const sections[] = {&preempt_section, NULL};
    struct faults faults = {0};
    struct conf *conf =
        conf_read_text("t.conf",
                       "signals = ({ taint = \"karpenter.sh/disrupted\"; means = \"ignore\"; },"
                       "{ taint = \"site/doomed\"; means = \"reclaim\"; warning = \"1m\"; },"
                       "{ taint = \"a\"; event = \"b\"; means = \"risk\"; });",
                       sections, &faults);
    REQUIRE(faults.lines.count == 1);
    CHECK_HAS(faults.lines.items[0], "exactly one of");
    struct scene scene;
    begin(&scene);
    scene.incidents.settings = conf_values(conf, &preempt_section);
    show(&scene, TAINT("karpenter.sh/disrupted"), NOON);
    CHECK_INT(outlook_at(&scene, NOON).class, NOTICE_NONE);
    show(&scene, TAINT("site/doomed"), NOON);
    CHECK_INT(outlook_at(&scene, NOON).deadline, NOON + MINUTE);

    show(&scene, TAINT("karpenter.sh/disrupted"), NOON);
    incidents_see_node(&scene.incidents, &scene.node, true, NOON);
    struct kube_pod left = {.uid = "p", .node_name = "n", .disruption = "DeletionByPodGC"};
    incidents_see_pod(&scene.incidents, &left, NULL, NOON);
    CHECK_INT(incident_outlook(scene.incidents.by_node, "p", NOON).class, NOTICE_NONE);
    end(&scene);
    conf_free(conf);
    text_list_clear(&faults.lines);
}

TEST(preempt, instances_are_found_in_provider_ids)
{
    CHECK_STR(preempt_instance_of("aws:///us-west-2a/i-0abc").text, "i-0abc");
    CHECK_STR(preempt_instance_of("gce://p/us-central1-a/gke-1").text, "gke-1");
    CHECK_STR(preempt_instance_of("alicloud://cn-hangzhou.i-bp1").text, "i-bp1");
    CHECK_STR(preempt_instance_of("azure:///subscriptions/s/resourceGroups/g/providers/Microsoft."
                                  "Compute/virtualMachineScaleSets/aks-gpu/virtualMachines/7")
                  .text,
              "aks-gpu_7");
    CHECK_STR(preempt_instance_of(NULL).text, "");

    const char *in_set = "azure:///s/virtualMachineScaleSets/aks-gpu/virtualMachines/17";
    CHECK(preempt_is_instance(in_set, "AKS-gpu_17"));
    CHECK(!preempt_is_instance(in_set, "aks-gpu_7") && !preempt_is_instance(in_set, "aks-cpu_17"));
    CHECK(preempt_is_instance("azure:///s/virtualMachines/gpu_a", "gpu_a"));
    CHECK(preempt_is_instance("cn-hangzhou.i-bp1", "i-bp1"));
    CHECK(!preempt_is_instance("aws:///z/i-0abc", "0abc") && !preempt_is_instance(NULL, "i-0abc"));
}

TEST(preempt, the_rate_counts_watched_time_only_and_forgets_after_a_day)
{
    static const struct pool pool = {.spot = true, .zone = "a", .instance_type = "g5.xlarge"};
    struct reclaim_rates rates = {0}, restored = {0};
    for (msec now = NOON; now <= NOON + 2 * HOUR; now += MINUTE) {
        rates_begin_count(&rates, now);
        for (int node = 0; node < 5; node++)
            rates_count_node(&rates, &pool);
    }
    CHECK(rates_add_reclaim(&rates, &pool, "n", NOON + HOUR));
    CHECK(!rates_add_reclaim(&rates, &pool, "n", NOON + HOUR + MINUTE));
    rates_begin_count(&rates, NOON + 5 * HOUR);
    AUTO_JSON *stored = rates_to_json(&rates, SAME_CLOCK);
    rates_from_json(&restored, stored, SAME_CLOCK);

    struct exposure today = {0}, tomorrow = {0};
    rates_sum(&restored, &pool, NOON + 6 * HOUR, &today);
    CHECK_INT(today.node_time, 10 * HOUR);
    CHECK_INT(today.reclaims, 1);
    rates_sum(&restored, &pool, NOON + DAY + 2 * HOUR, &tomorrow);
    CHECK_INT(tomorrow.node_time + tomorrow.reclaims, 0);
    rates_clear(&rates);
    rates_clear(&restored);
}
