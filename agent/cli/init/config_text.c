/* The commented configuration that `gputide init` prints. */
#include "agent/cli/init/survey.h"

#include <unistd.h>

static const struct {
    const char *provider;
    const char *variables[3]; /* any of these gives it credentials; none if it needs none */
    const char *home_file;
} clouds[CLOUD_COUNT] = {
    [CLOUD_AWS] = {"aws", {"AWS_ACCESS_KEY_ID", "AWS_WEB_IDENTITY_TOKEN_FILE"}, ".aws/credentials"},
    [CLOUD_GCP] = {"gcp", {"GOOGLE_APPLICATION_CREDENTIALS"}, NULL},
    [CLOUD_AZURE] = {"azure", {NULL}, NULL},
    [CLOUD_ALIBABA] = {"alibaba", {"ALIBABA_CLOUD_ACCESS_KEY_ID"}, NULL},
};

/* What comes from the cluster or the command line stays one string on one line. */
static void add_string(struct buf *out, const char *text)
{
    char line[4096];
    text_copy(line, sizeof line, text);
    buf_add_text(out, "\"");
    for (const char *at = line; *at; at++)
        buf_printf(out, "%s%c", *at == '"' || *at == '\\' ? "\\" : "", *at);
    buf_add_text(out, "\"");
}

static void add_key(struct buf *out, const char *key, const char *text)
{
    if (!text)
        return;
    buf_printf(out, " %s = ", key);
    add_string(out, text);
    buf_add_text(out, ";");
}

static void add_list(struct buf *out, const char *key, const struct text_list *texts)
{
    if (!texts->count)
        return;
    buf_printf(out, " %s = [", key);
    VEC_FOREACH (text, texts) {
        buf_add_text(out, text == texts->items ? "" : ", ");
        add_string(out, *text);
    }
    buf_add_text(out, "];");
}

void survey_write_kubernetes(const struct survey *survey, struct buf *out)
{
    buf_add_text(out, "kubernetes = {");
    add_key(out, "kubeconfig", survey->kubeconfig);
    add_key(out, "context", survey->context);
    add_list(out, "namespaces", &survey->namespaces);
    buf_add_text(out, " };\n");
}

static bool has_credentials(enum cloud cloud)
{
    const char *home = getenv("HOME"), *file = clouds[cloud].home_file;
    AUTO_FREE char *path = home && file ? xasprintf("%s/%s", home, file) : NULL;
    bool found = !clouds[cloud].variables[0] || (path && access(path, R_OK) == 0);
    for (const char *const *name = clouds[cloud].variables; *name; name++)
        found |= getenv(*name) != NULL;
    return found;
}

static void write_prices(const struct survey *survey, struct buf *out)
{
    bool is_known = false;
    buf_add_text(out, "\n# Prices turn GPU-hours into money.\nprices = (\n");
    for (enum cloud cloud = CLOUD_AWS; cloud < CLOUD_COUNT; cloud++) {
        if (!survey->regions[cloud].count)
            continue;
        is_known = true;
        if (!has_credentials(cloud))
            buf_add_text(out, "  # No credentials for this cloud were found. Add them, and remove "
                              "the next #.\n  #");
        else
            buf_add_text(out, " ");
        buf_printf(out, " { provider = \"%s\";", clouds[cloud].provider);
        add_list(out, "regions", &survey->regions[cloud]);
        buf_add_text(out, " },\n");
    }
    if (!is_known)
        buf_add_text(out, "  # No node names a cloud. A file of your own will do:\n"
                          "  # { provider = \"file\"; path = \"prices.csv\"; },\n");
    buf_add_text(out, ");\n");
}

static void write_usage(const struct survey *survey, struct buf *out)
{
    buf_add_text(out, "\n# GPU usage, from a Prometheus that scrapes the GPU exporter.\n");
    if (survey->port_forward)
        buf_printf(out, "# Yours has no outside address. For a trial, run: %s\n",
                   survey->port_forward);
    if (!survey->prometheus_url)
        buf_add_text(out, "# None was found. Give its address, and remove the # here and before "
                          "the rules below.\n# ");
    buf_add_text(out, "gpu = { provider = \"prometheus\";");
    add_key(out, "url", survey->prometheus_url ? survey->prometheus_url : "http://prometheus:9090");
    buf_add_text(out, " };\n\n"
                      "# Reads each job's progress from its log, to learn how it scales.\n"
                      "# progress = { logs = true; };\n");
}

static void write_placeholders(const struct survey *survey, struct buf *out)
{
    buf_printf(out, "\n# Idle pods in this namespace have %s buy a node while the job trains on.\n",
               survey->autoscaler ? survey->autoscaler : "a node autoscaler");
    buf_add_text(out, survey->autoscaler
                          ? "# Create the namespace before you enforce.\n"
                          : "# No autoscaler was seen. If your cloud runs one, remove the #.\n# ");
    buf_add_text(out, "placeholders = { namespace = \"gputide\"; };\n");
}

static void write_policy(const struct survey *survey, const struct suggested_policy *policy,
                         struct buf *out)
{
    const char *off = survey->prometheus_url ? "" : "# ";
    buf_add_text(out, "  {\n   ");
    add_key(out, "name", policy->name);
    add_key(out, "selector", policy->selector);
    add_list(out, "namespaces", &policy->namespaces);
    buf_add_text(out, "\n");
    if (survey->has_karpenter)
        buf_add_text(out, "    protect_workers = true;   # Karpenter's drain waits for the move\n");
    buf_printf(out,
               "    rules = (\n"
               "      %s{ name = \"idle\"; when = \"gpu.util < 20\"; for = \"15m\"; "
               "scale = \"-50%%\"; },\n"
               "      %s{ name = \"restore\"; when = \"job.size < job.initial and gpu.util > 50\"; "
               "scale = \"initial\"; },\n"
               "    );\n  },\n",
               off, off);
}

void survey_write_config(const struct survey *survey, struct buf *out)
{
    buf_add_text(out, "# Written by `gputide init`. `man gputide.conf` has every key.\n"
                      "version = 2;\n"
                      "mode = \"dry-run\";            # changes nothing until this is \"enforce\"\n"
                      "state_dir = \"state\";         # remove this under systemd or Helm\n"
                      "listen = \"127.0.0.1:9842\";   # the live page and the metrics\n\n");
    if (!survey->kubeconfig)
        buf_add_text(out,
                     "# Without `kubeconfig` and `context`, it follows kubectl's current one.\n");
    survey_write_kubernetes(survey, out);
    write_prices(survey, out);
    write_usage(survey, out);
    write_placeholders(survey, out);
    buf_add_text(out, "\n# alerts = ( { name = \"ops\"; format = \"slack\"; url_file = "
                      "\"slack.url\"; } );\n\n"
                      "# A reclaim moves a job with one restart, which needs no rule. The rules "
                      "halve an idle job,\n# and give it its size back once it is busy.\n");
    if (!survey->policies.count)
        buf_add_text(out, "# No labelled training job was seen, so put in a label of yours.\n");
    buf_add_text(out, "policies = (\n");
    VEC_FOREACH (policy, &survey->policies)
        write_policy(survey, policy, out);
    if (!survey->policies.count)
        write_policy(survey,
                     &(struct suggested_policy){.name = "research", .selector = "team=research"},
                     out);
    buf_add_text(out, ");\n");
}
