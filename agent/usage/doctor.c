/* Whether a job's series are found, and if not, why. */
#include "agent/core/findings.h"
#include "agent/usage/state.h"

static const char *const fixes[GAP_COUNT] = {
    [GAP_SILENT] = "check that the GPU exporter runs on its node and is scraped",
    [GAP_STALE] = "scrape the exporter more often, or raise `stale_after`",
    [GAP_FROZEN] = "restart the GPU exporter on its node",
    [GAP_BAD_VALUE] = "`gputide status` names the values; check the exporter and the driver",
    [GAP_SLICE] = "turn on DCGM_FI_PROF_GR_ENGINE_ACTIVE in the exporter's counters",
    [GAP_SUSPECT] = "restart the exporter, or turn off DCGM_FI_PROF_GR_ENGINE_ACTIVE there",
    [GAP_SHARED] = "give the job whole GPUs, or use a `metrics` query in its rules",
};

/* A series with the name of one of the job's pods, but under another namespace. */
static const struct gpu_pod *find_namesake(const struct gpu_readings *readings, const char *name)
{
    const struct gpu_pod *pod = readings->pods;
    while (pod && !text_equal(pod->name, name))
        pod = pod->hh.next;
    return pod;
}

static void explain_silence(const struct gpu_readings *readings, const struct job *job,
                            enum verdict verdict, struct doctor *doctor)
{
    const char *name = usage_of(job)->gpus.example, *namespace = job->workload->namespace;
    const struct gpu_pod *namesake = find_namesake(readings, name);
    const char *label_fix = "run dcgm-exporter with DCGM_EXPORTER_KUBERNETES=true, and let the "
                            "scrape keep `pod` and `namespace`";
    if (!readings->activity_series)
        doctor_find(doctor, verdict, "gpu",
                    "the source has no GPU series at all; check that the exporter runs and is "
                    "scraped, or set `names` if its metrics are renamed");
    else if (!readings->pods)
        doctor_find(doctor, verdict, "gpu", "the GPU series carry no pod labels; %s", label_fix);
    else if (namesake && namesake != gpu_readings_pod(readings, namespace, name))
        doctor_find(doctor, verdict, "gpu",
                    "no series names %s/%s, though one names %s; if that is the same pod, let the "
                    "scrape keep the exporter's `namespace` label",
                    namespace, name, namesake->key);
    else
        doctor_find(doctor, verdict, "gpu",
                    "no utilisation series names %s/%s, though others name pods such as %s; %s. If "
                    "only exporters are named, %s",
                    namespace, name, readings->pods->key, fixes[GAP_SILENT], label_fix);
}

static void diagnose_gpus(const struct usage *usage, const struct job *job, struct doctor *doctor)
{
    const struct gpu_usage *gpus = &usage_of(job)->gpus;
    unsigned read = policy_facts(job->policy);
    bool needed = read & (FACT_BIT(FACT_GPU_UTIL) | FACT_BIT(FACT_GPU_MEMORY));
    enum verdict verdict = needed && !gpus->util.known ? VERDICT_PROBLEM : VERDICT_WARNING;
    const char *why;
    const struct gpu_readings *readings = gpu_feed_readings(&usage->gpus, &why);

    if (!readings)
        doctor_find(doctor, verdict, "gpu", "usage is unknown, as %s", why);
    else if (!gpus->gpus)
        doctor_find(doctor, VERDICT_OK, "gpu", "no worker runs, so no series is expected yet");
    else if (gpus->main_gap == GAP_WARMING)
        doctor_find(doctor, VERDICT_OK, "gpu", "its series are found, and count after the warm-up");
    else if (gpus->by_gap[GAP_SILENT] == gpus->gpus)
        explain_silence(readings, job, verdict, doctor);
    else if (gpus->main_gap)
        doctor_find(doctor, verdict, "gpu", "%s, as in pod %s; %s", gpus->util_note, gpus->example,
                    fixes[gpus->main_gap]);
    else if (read & FACT_BIT(FACT_GPU_MEMORY) && !gpus->memory.known)
        doctor_find(doctor, VERDICT_PROBLEM, "gpu",
                    "gpu.memory is %s; turn on DCGM_FI_DEV_FB_USED and DCGM_FI_DEV_FB_FREE in the "
                    "exporter's counters",
                    gpus->memory_note);
    else
        doctor_find(doctor, VERDICT_OK, "gpu", "series found for %s, %.0f%% busy", gpus->util_note,
                    gpus->util.value);
}

static void diagnose_query(const struct usage *usage, const struct job *job, int number,
                           struct doctor *doctor)
{
    const struct subject *subject = &usage_of(job)->subject;
    bool is_progress = number == QUERY_PROGRESS;
    const struct metric_settings *metric =
        is_progress ? NULL : usage->queries.plan.metrics.items[number];
    AUTO_FREE char *topic = metric ? xasprintf("metric.%s", metric->name) : xstrdup("progress");
    struct fact fact =
        progress_feed_fact(&usage->queries, subject, number, agent_now(usage->agent), 0);
    if (fact.known) {
        doctor_find(doctor, VERDICT_OK, topic, "the query gives %g", fact.value);
        return;
    }
    bool needed = metric || policy_facts(job->policy) & FACTS_OF_PROGRESS;
    AUTO_FREE char *query = progress_feed_query(&usage->queries, subject, number);
    doctor_find(doctor, needed ? VERDICT_PROBLEM : VERDICT_WARNING, topic,
                "%s; try it in Prometheus: %s", fact.note, query ? query : "(too long to show)");
}

void usage_diagnose(void *self, struct job *job, const struct evaluation *evaluation,
                    struct doctor *doctor)
{
    const struct usage *usage = self;
    if (job && usage->logs.settings)
        usage_diagnose_logs(usage, job, evaluation->warm_at, doctor);
    if (!job || !usage->gpus.provider)
        return;
    diagnose_gpus(usage, job, doctor);
    for (int number = 0; usage->queries.plan.prometheus && number <= QUERY_PROGRESS; number++)
        if (usage_of(job)->subject.wanted & QUERY_BIT(number))
            diagnose_query(usage, job, number, doctor);
}
