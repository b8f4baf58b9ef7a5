/* `gputide init`: looks at a cluster, and prints a dry run for it. */
#include "agent/cli/command.h"
#include "agent/cli/init/survey.h"
#include "agent/cli/read_only.h"
#include "base/columns.h"
#include "providers/kube/api.h"

#include <string.h>

enum {
    MOST_JOBS_LISTED = 50 /* of each sort */
};

/* A selector that every job matches. */
#define EVERY_JOB "policies = ({ name = \"all\"; selector = \"!gputide/placeholder\"; });"

static void note_failures(struct survey *survey, const struct agent *agent)
{
    const struct source *cluster = kube_source(agent->kube);
    const struct source *jobs = source_find(&agent->env.sources, KUBE_JOBS_SOURCE);
    if (cluster->state == SOURCE_FAILING)
        VEC_PUSH(&survey->unseen,
                 xasprintf("The cluster: %s%s", cluster->error.text,
                           strstr(cluster->error.text, "pods") && !survey->namespaces.count
                               ? ". If you may read only some namespaces, name them with "
                                 "--namespace"
                               : ""));
    else if (!agent_is_ready(agent))
        text_list_add(&survey->unseen,
                      "The cluster: it has not answered in full; allow more with --timeout");
    else if (jobs && jobs->state == SOURCE_FAILING)
        VEC_PUSH(&survey->unseen, xasprintf("Some kinds of job: %s", jobs->error.text));
    if (survey->namespaces.count)
        text_list_add(&survey->unseen,
                      "Other namespaces, where a node autoscaler or a drain may run");
}

/* False if the options are at fault. */
static bool look(struct survey *survey, msec patience)
{
    AUTO_BUF text = BUF(MIB);
    struct faults faults = {0};
    buf_add_text(&text, "version = 2;" EVERY_JOB);
    survey_write_kubernetes(survey, &text);
    struct config *config = config_load("init", buf_text(&text), &faults);
    if (command_print_faults(&faults))
        return false;
    struct loop *loop = loop_new();
    struct error error;
    struct agent *agent = read_only_start(loop, config, patience, &error);
    if (agent)
        note_failures(survey, agent);
    else
        VEC_PUSH(&survey->unseen, xasprintf("The cluster: %s", error.text));
    survey->sees_cluster = agent && agent_is_ready(agent);
    if (survey->sees_cluster) {
        survey_nodes(survey, agent);
        survey_jobs(survey, agent);
        survey_prometheus(survey, agent);
    }
    agent_stop(agent);
    loop_free(loop);
    return true;
}

static void add_row(struct columns *table, const char *topic, const char *text)
{
    columns_add(table, "%s", topic);
    columns_add(table, "%s", text);
    columns_end_row(table);
}

static void tell_of_cluster(const struct survey *survey)
{
    struct columns table = {0};
    AUTO_FREE char *nodes =
        xasprintf("%d, of which %d have GPUs (%d spot); %d GPU%s", survey->nodes, survey->gpu_nodes,
                  survey->spot_gpu_nodes, survey->gpus, text_plural(survey->gpus));
    AUTO_BUF regions = BUF(KIB);
    for (int cloud = 0; cloud < CLOUD_COUNT; cloud++)
        VEC_FOREACH (region, &survey->regions[cloud])
            buf_printf(&regions, "%s%s", regions.size ? ", " : "", *region);
    add_row(&table, "Nodes", nodes);
    add_row(&table, "Regions", regions.size ? buf_text(&regions) : "no node names a cloud");
    add_row(&table, "Autoscaler", survey->autoscaler ? survey->autoscaler : "none seen");
    add_row(&table, "Drain",
            survey->drain ? survey->drain
                          : "none seen, so reclaims may come unannounced; see `notices` in the "
                            "manual");
    add_row(&table, "Prometheus",
            survey->port_forward     ? "only inside the cluster; see below"
            : survey->prometheus_url ? survey->prometheus_url
                                     : "none seen, so no rule looks at GPU usage");
    columns_print(&table, stderr, "");
}

static void list_jobs(const struct survey *survey, bool lacking, const char *heading)
{
    struct columns table = {0};
    int count = 0;
    VEC_FOREACH (job, &survey->jobs) {
        if ((job->lack != NULL) != lacking || ++count > MOST_JOBS_LISTED)
            continue;
        AUTO_FREE char *text =
            lacking ? xstrdup(job->lack)
                    : xasprintf("policy %s%s", survey->policies.items[job->policy].name,
                                job->is_fixed ? "; moved off doomed nodes, never resized" : "");
        add_row(&table, job->name, text);
    }
    if (count)
        (void)fprintf(stderr, "\n%d job%s %s:\n", count, text_plural(count), heading);
    columns_print(&table, stderr, "  ");
    if (count > MOST_JOBS_LISTED)
        (void)fprintf(stderr, "  and %d more\n", count - MOST_JOBS_LISTED);
}

static void tell(const struct survey *survey)
{
    if (survey->sees_cluster) {
        tell_of_cluster(survey);
        list_jobs(survey, false, "can be managed");
        list_jobs(survey, true, "cannot be managed yet");
        if (!survey->jobs.count)
            (void)fputs("\nNo job that asks for a GPU was seen.\n", stderr);
    }
    if (survey->unseen.count)
        (void)fprintf(stderr, "%sIt could not see:\n", survey->sees_cluster ? "\n" : "");
    VEC_FOREACH (sentence, &survey->unseen)
        (void)fprintf(stderr, "  %s\n", *sentence);
    if (!survey->sees_cluster) {
        (void)fputs("\nSo the configuration is only an outline. Fix that, and run init again.\n",
                    stderr);
        return;
    }
    (void)fputs("\nWith the configuration saved as gputide.conf, next run:\n", stderr);
    if (survey->port_forward)
        (void)fprintf(stderr, "  %s &\n", survey->port_forward);
    (void)fputs("  gputide run -c gputide.conf\nand open http://127.0.0.1:9842/\n", stderr);
}

static void clear(struct survey *survey)
{
    text_list_clear(&survey->namespaces);
    text_list_clear(&survey->unseen);
    for (int cloud = 0; cloud < CLOUD_COUNT; cloud++)
        text_list_clear(&survey->regions[cloud]);
    free(survey->prometheus_url);
    free(survey->port_forward);
    VEC_FOREACH (policy, &survey->policies) {
        free(policy->selector);
        text_list_clear(&policy->namespaces);
    }
    VEC_CLEAR(&survey->policies);
    VEC_FOREACH (job, &survey->jobs) {
        free(job->name);
        free(job->lack);
    }
    VEC_CLEAR(&survey->jobs);
}

static enum exit_status run(const struct invocation *invocation)
{
    msec patience = MINUTE;
    if (!command_duration(invocation, "timeout", &patience))
        return EXIT_USAGE;
    if (invocation->config_given)
        return command_fail(EXIT_USAGE, "init reads no configuration; write: gputide init > FILE");
    const char *given = command_option(invocation, "kubeconfig");
    /* The file may be saved in another folder. */
    AUTO_FREE char *kubeconfig = given ? realpath(given, NULL) : NULL;
    AUTO_FREE char *namespaces = xstrdup(command_option(invocation, "namespace"));
    CLEANUP(clear)
    struct survey survey = {.kubeconfig = kubeconfig ? kubeconfig : given,
                            .context = command_option(invocation, "context")};
    for (char *rest = namespaces, *name; (name = strsep(&rest, ","));)
        text_list_add_once(&survey.namespaces, text_trim(name));
    if (!look(&survey, patience))
        return EXIT_USAGE;
    AUTO_BUF text = BUF(MIB);
    survey_write_config(&survey, &text);
    (void)fputs(buf_text(&text), stdout);
    (void)fflush(stdout);
    tell(&survey);
    return survey.sees_cluster ? EXIT_OK : EXIT_FAILED;
}

const struct command init_command = {
    .name = "init",
    .summary = "Look at the cluster, and print a configuration for a dry run",
    .details = "It changes nothing. Save the result with: gputide init > gputide.conf\n"
               "On standard error it lists the jobs, what each lacks, and the next command.",
    .options =
        (const struct command_option[]){
            {"kubeconfig", "FILE", "instead of the one that kubectl uses"},
            {"context", "NAME", "instead of the current one"},
            {"namespace", "NAMES", "look only in these, separated by commas"},
            {"timeout", "DURATION", "how long to wait for the cluster (1m)"},
            {0},
        },
    .run = run,
};
