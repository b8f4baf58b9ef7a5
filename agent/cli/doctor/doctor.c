/* `gputide doctor`: tries everything that the service would, and says what to fix. */
#include "agent/api/overview.h"
#include "agent/cli/command.h"
#include "agent/cli/doctor/checks.h"
#include "agent/cli/print.h"
#include "agent/cli/read_only.h"
#include "agent/core/backend.h"
#include "agent/owners/job_checks.h"
#include "base/io/file.h"
#include "providers/kube/cluster.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

static void check_cluster(struct doctor *doctor, const struct agent *agent)
{
    int nodes = 0, spot = 0, gpus = 0, pods = 0;
    for (const struct kube_node *node = NULL; (node = cluster_next_node(agent->cluster, node));) {
        nodes++;
        spot += node->shape.pool.spot;
        gpus += node->shape.gpus;
    }
    for (const struct kube_pod *pod = NULL; (pod = cluster_next_pod(agent->cluster, pod));)
        pods++;
    doctor_find(doctor, VERDICT_OK, "kubernetes", "%d node%s (%d spot) with %d GPU%s, and %d pod%s",
                nodes, text_plural(nodes), spot, gpus, text_plural(gpus), pods, text_plural(pods));
}

static const char *fix_for(const struct source *source, bool is_cluster)
{
    if (strstr(source->error.text, "; "))
        return "";
    switch (source->error.class) {
    case ERROR_DENIED:
        return is_cluster ? "; check the user and the certificate authority in the kubeconfig"
                          : "; check its credentials and certificate, and see `gputide rbac`";
    case ERROR_TEMPORARY:
        return "; check its address, and that this host can reach it";
    case ERROR_THROTTLED:
        return "; ask it less often, or raise its quota";
    default:
        return "; check its settings";
    }
}

static void check_source(struct doctor *doctor, const struct agent *agent,
                         const struct source *source)
{
    bool is_cluster = agent->kube && source == kube_source(agent->kube);
    bool is_related = text_equal(source->name, KUBE_RELATED_SOURCE);
    if (source->state == SOURCE_FAILING)
        doctor_find(doctor, is_related ? VERDICT_WARNING : VERDICT_PROBLEM, source->name, "%s%s",
                    source->error.text, fix_for(source, is_cluster));
    else if (source->state == SOURCE_STARTING || (is_cluster && !agent_is_ready(agent)))
        doctor_find(doctor, VERDICT_PROBLEM, source->name,
                    "it has not answered in full; check its address, or allow more with --timeout");
    else if (is_cluster)
        check_cluster(doctor, agent);
    else
        doctor_find(doctor, VERDICT_OK, source->name, "%s",
                    *source->note ? source->note : "answers");
    VEC_FOREACH (refusal, &source->refusals)
        doctor_find(doctor, VERDICT_WARNING, source->name, "%s is set aside: %s", refusal->item,
                    refusal->why);
}

static void check_state_dir(struct doctor *doctor, const char *path)
{
    AUTO_FREE char *parent = file_beside(path, ".");
    bool exists = access(path, F_OK) == 0;
    if (access(exists ? path : parent, W_OK | X_OK) == 0)
        doctor_find(doctor, VERDICT_OK, "state_dir", "%s can be %s", path,
                    exists ? "written" : "created");
    else
        doctor_find(doctor, VERDICT_WARNING, "state_dir",
                    "this user cannot %s %s (%s); run doctor as the service's user, or choose "
                    "another state_dir",
                    exists ? "write" : "create", path, strerror(errno));
}

static void check_policy(struct doctor *doctor, const struct agent *agent,
                         const struct policy *policy)
{
    int seen = 0, selected = 0, taken = 0, elsewhere = 0;
    BACKENDS_FOREACH (backend)
        for (const struct workload *each = NULL; (each = backend->next(agent, each)); seen++) {
            const struct policy *first =
                config_policy_for(agent->config, each->namespace, each->labels);
            if (policy_selects(policy, each->namespace, each->labels))
                ++*(first == policy ? &selected : &taken);
            else
                elsewhere += !first && selector_matches(policy->selector, each->labels);
        }
    if (elsewhere)
        doctor_find(doctor, VERDICT_WARNING, "policies",
                    "%s leaves out %d job%s with its labels, outside its `namespaces`; add the "
                    "namespace if that is the same team's",
                    policy->name, elsewhere, text_plural(elsewhere));
    if (selected)
        doctor_find(doctor, VERDICT_OK, "policies", "%s selects %d job%s", policy->name, selected,
                    text_plural(selected));
    else if (overview_blind_source(agent))
        doctor_find(doctor, VERDICT_WARNING, "policies",
                    "%s selects none of the jobs that can be listed; see the problem above",
                    policy->name);
    else if (taken)
        doctor_find(doctor, VERDICT_WARNING, "policies",
                    "%s selects no job, as earlier policies take every match; move it up",
                    policy->name);
    else if (!elsewhere)
        doctor_find(doctor, VERDICT_WARNING, "policies",
                    "%s selects no job, of %d seen; check kubernetes.namespaces, and that the job "
                    "itself (not only its pods) matches %s",
                    policy->name, seen, selector_text(policy->selector));
}

static void check_setup(struct doctor *doctor, struct agent *agent)
{
    const struct settings *settings = agent->config->settings;
    /* A read-only agent sends no alert and keeps no journal, so those two say nothing. */
    for (const struct source *source = agent->env.sources.list; source; source = source->next)
        if (!text_starts(source->name, "alerts/") && !text_equal(source->name, "journal"))
            check_source(doctor, agent, source);
    const struct source *cluster = agent->kube ? kube_source(agent->kube) : NULL;
    if (cluster && (agent_is_ready(agent) || cluster->state == SOURCE_OK ||
                    strstr(cluster->error.text, "HTTP 403")))
        doctor_check_access(doctor, agent);
    check_state_dir(doctor, settings->state_dir);
    doctor_check_service(doctor, settings->state_dir);
    AUTO_FREE char *newer = config_describe_newer_version(agent->config);
    if (newer)
        doctor_find(doctor, VERDICT_OK, "version", "the file has the defaults of version 1; %s",
                    newer);
    MODULES_CALL(agent, diagnose, NULL, NULL, doctor);
    if (cluster && !settings->policies.count)
        doctor_find(doctor, VERDICT_WARNING, "policies",
                    "there is none, so no job is managed; add one to `policies`");
    for (size_t i = 0; cluster && agent_is_ready(agent) && i < settings->policies.count; i++)
        check_policy(doctor, agent, settings->policies.items[i]);
}

static void check_job(struct doctor *doctor, struct job *job)
{
    struct evaluation evaluation;
    job_observe(job, &evaluation, true);
    job_foresee(job, &evaluation);
    json_t *row = doctor->subject = json_append_object(json_at(doctor->report, "jobs"));
    doctor->worst = VERDICT_OK;
    json_set_text(row, "job", job->name);
    json_set_text(row, "policy", job->policy->name);
    doctor_check_job(doctor, job, &evaluation);
    json_set_text(row, "verdict", verdict_names[doctor->worst]);
}

static void print_findings(const json_t *subject)
{
    struct columns table = {0};
    const json_t *finding;
    size_t i;
    json_array_foreach (json_at(subject, "findings"), i, finding) {
        const char *verdict = print_text(finding, "verdict");
        columns_add(&table, "%-7s", text_equal(verdict, "problem") ? "PROBLEM" : verdict);
        columns_add(&table, "%s", print_text(finding, "topic"));
        columns_add(&table, "%s", print_text(finding, "text"));
        columns_end_row(&table);
    }
    columns_print(&table, stdout, "  ");
}

static void print_report(const struct doctor *doctor)
{
    int problems = doctor->counts[VERDICT_PROBLEM], warnings = doctor->counts[VERDICT_WARNING];
    const json_t *job;
    size_t i;
    printf("Set-up (%s)\n", print_text(doctor->report, "mode"));
    print_findings(doctor->report);
    json_array_foreach (json_at(doctor->report, "jobs"), i, job) {
        char heading[800];
        text_format(heading, sizeof heading, "%s (policy %s): %s", print_text(job, "job"),
                    print_text(job, "policy"), print_text(job, "verdict"));
        printf("\n%s\n", heading);
        print_findings(job);
    }
    if (problems || warnings)
        printf("\n%d problem%s, %d warning%s.\n", problems, text_plural(problems), warnings,
               text_plural(warnings));
    else
        puts("\nAll is well.");
}

static enum exit_status examine(struct doctor *doctor, struct agent *agent, const char *wanted)
{
    check_setup(doctor, agent);
    if (!agent_is_ready(agent))
        return EXIT_OK;
    struct error error;
    struct job *only = wanted ? agent_find_job(agent, wanted, &error) : NULL;
    if (wanted && !only)
        return command_fail(error.class == ERROR_MISSING ? EXIT_FAILED : EXIT_USAGE, "%s",
                            error.text);
    for (struct job *job = NULL; (job = agent_next_job(agent, job));)
        if (!only || job == only)
            check_job(doctor, job);
    print_sort_by_job(json_at(doctor->report, "jobs"));
    return EXIT_OK;
}

static enum exit_status run(const struct invocation *invocation)
{
    msec patience = MINUTE;
    struct config *config =
        command_duration(invocation, "timeout", &patience) ? command_config(invocation) : NULL;
    if (!config)
        return EXIT_USAGE;
    AUTO_JSON *report = json_pack("{sb ss s[] s[]}", "ok", false, "mode",
                                  config->settings->mode == MODE_ENFORCE ? "enforce" : "dry-run",
                                  "findings", "jobs");
    struct doctor doctor = {.report = report, .subject = report};
    struct loop *loop = loop_new();
    struct error error;
    struct agent *agent = read_only_start(loop, config, patience, &error);
    enum exit_status status = EXIT_OK;
    if (agent)
        status = examine(&doctor, agent,
                         invocation->operands.count ? invocation->operands.items[0] : NULL);
    else
        doctor_find(&doctor, VERDICT_PROBLEM, "start", "%s", error.text);
    agent_stop(agent);
    loop_free(loop);
    if (status != EXIT_OK)
        return status;

    json_set_bool(report, "ok", !doctor.counts[VERDICT_PROBLEM]);
    json_set_int(report, "problems", doctor.counts[VERDICT_PROBLEM]);
    json_set_int(report, "warnings", doctor.counts[VERDICT_WARNING]);
    if (invocation->json)
        command_print_json(report);
    else
        print_report(&doctor);
    return doctor.counts[VERDICT_PROBLEM] ? EXIT_FAILED : EXIT_OK;
}

const struct command doctor_command = {
    .name = "doctor",
    .operands = "[JOB]",
    .most_operands = 1,
    .summary = "Try each source and permission, and give a verdict on each job",
    .details = "It changes nothing, and can run beside the service. The exit status is 1 if it\n"
               "finds a problem; warnings do not count.",
    .reports = true,
    .options =
        (const struct command_option[]){
            {"timeout", "DURATION", "how long to wait for the sources (1m)"}, {0}},
    .run = run,
};
