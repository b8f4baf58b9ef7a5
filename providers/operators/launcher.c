#include "providers/operators/launcher.h"

#include "base/number.h"
#include "providers/operators/reading.h"
#include "providers/operators/total_bounds.h"

#include <string.h>

#define STATE_RANGE "state the range with the annotations gputide/min and gputide/max"

enum {
    DLROVER_DEFAULT_RESTARTS = 3
};

/* One template, and what is made of it. */
struct launcher {
    struct command_line line;
    const char *nodes; /* the value of --nnodes */
    bool has_range, is_alone;
    int least, most; /* -1 for an end that cannot be read */
    struct fixed_size sign;
};

static const char *find_nodes(const struct command_line *line)
{
    if (fixed_size_is_older_paddle(line))
        return command_line_option(line, "--np", "PADDLE_ELASTIC_NP");
    /* For Paddle's launcher the variable overrides the flag. */
    const char *nodes = command_line_runs(line, PADDLE_LAUNCHER)
                            ? command_line_variable(line, "PADDLE_NNODES")
                            : NULL;
    /* torchrun takes each of its flags from the environment too. */
    nodes = nodes ? nodes : command_line_option(line, "--nnodes --nnode", "PET_NNODES");
    const char *for_script = command_line_variable(line, "NNODES");
    return nodes || !for_script || !strchr(for_script, ':') ? nodes : for_script;
}

/* The colon between a range's ends, and not one inside ${NAME:-default}. */
static const char *find_colon(const char *range)
{
    for (int depth = 0; *range; range++) {
        depth += (*range == '{') - (*range == '}');
        if (*range == ':' && !depth)
            return range;
    }
    return NULL;
}

/* Whether a value that cannot be read is one number: a sum, or what an operator counts. */
static bool is_count(const char *nodes)
{
    return text_starts(nodes, "$((") || strstr(nodes, "WORLD_SIZE") ||
           (strstr(nodes, "VC_") && strstr(nodes, "_NUM"));
}

static void read_nodes(struct launcher *launcher, const struct launch *launch)
{
    const char *nodes = launcher->nodes = find_nodes(&launcher->line);
    /* With one node each, the pods train apart and none notices that another has left. */
    bool is_standalone = command_line_runs(&launcher->line, TORCHRUN) &&
                         command_line_flag(&launcher->line, "--standalone");
    launcher->is_alone =
        !launch->operator_sets_range && (nodes ? text_equal(nodes, "1") : is_standalone);
    if (!nodes || launcher->is_alone ||
        (launch->operator_sets_range && strstr(nodes, "PET_NNODES"))) {
        launcher->nodes = NULL;
        return;
    }
    const char *colon = find_colon(nodes);
    AUTO_FREE char *low = xstrndup(nodes, colon ? (size_t)(colon - nodes) : strlen(nodes));
    launcher->least = command_line_count(low);
    launcher->most = colon ? command_line_count(colon + 1) : launcher->least;
    bool is_fixed = launcher->least >= 0 ? launcher->least == launcher->most
                    : colon              ? text_equal(low, colon + 1)
                                         : is_count(nodes);
    launcher->has_range = colon && !is_fixed;
    if (is_fixed)
        fixed_size_note(&launcher->sign, FIXED_CERTAIN,
                        "its launcher is started with --nnodes=%.60s, a fixed size; give it a "
                        "range, such as --nnodes=1:%d",
                        nodes, int_max(launcher->most, 2));
}

static void read_deepspeed(struct launcher *launcher)
{
    const struct command_line *line = &launcher->line;
    if (!command_line_runs(line, "deepspeed") || !command_line_flag(line, "--elastic-training"))
        return;
    launcher->has_range = true;
    launcher->least =
        int_max(command_line_count(command_line_flag(line, "--min-elastic-nodes")), 1);
    launcher->most = command_line_count(command_line_flag(line, "--max-elastic-nodes --num-nodes"));
}

static void read_launcher(struct launcher *launcher, const struct launch *launch,
                          const struct workload *workload, const json_t *template, int gpus)
{
    struct command_line *line = &launcher->line;
    *launcher = (struct launcher){.least = -1, .most = -1};
    command_line_read(line, template);
    read_nodes(launcher, launch);
    if (!launcher->nodes)
        read_deepspeed(launcher);
    launcher->has_range |=
        fixed_size_is_elastic_horovod(line) ||
        (launch->operator_sets_range && !launcher->nodes && command_line_runs(line, TORCHRUN));
    fixed_size_find(&launcher->sign, line,
                    &(struct fixed_size_context){
                        .has_range = launcher->has_range,
                        .has_nodes = launcher->nodes,
                        .is_alone = launcher->is_alone,
                        .has_backend = launch->operator_sets_range,
                        .has_listed_sizes = labels_get(workload->annotations, "gputide/sizes"),
                        .gpus = gpus,
                    });
}

static void find_host(struct workload *workload, const struct command_line *line)
{
    if (workload->details->host && !command_line_flag(line, "--rdzv-endpoint"))
        return;
    const char *address = command_line_option(line, "--rdzv-endpoint", "PET_RDZV_ENDPOINT");
    address = address ? address : command_line_option(line, "--master-addr", "PET_MASTER_ADDR");
    address = address ? address : command_line_variable(line, "MASTER_ADDR");
    size_t length = address ? strcspn(address, ".:") : 0;
    /* A worker's host name ends in its index; anything else is a store outside the job. */
    if (length && strchr("0123456789", address[length - 1])) {
        free(workload->details->host);
        workload->details->host = xstrndup(address, length);
    }
}

static void find_restarts(struct workload *workload, const struct launcher *launcher)
{
    const struct command_line *line = &launcher->line;
    const char *restarts = command_line_option(line, "--max-restarts", "PET_MAX_RESTARTS");
    bool charged = workload->restarts_allowed >= 0,
         dlrover = command_line_runs(line, "dlrover-run");
    if (restarts && (charged || launcher->nodes))
        workload->restarts_allowed = int_max(command_line_count(restarts), 0);
    else if (launcher->nodes && !charged && (dlrover || command_line_runs(line, TORCHRUN)))
        workload->restarts_allowed = dlrover ? DLROVER_DEFAULT_RESTARTS : 0;
}

static void add_member(struct launch *launch, const struct launcher *launcher, int group, int pods)
{
    struct launch_member member = {.group = group, .pods = pods};
    if (launcher->has_range && (launcher->least >= 0 || launcher->most >= 0)) {
        member.least = int_max(launcher->least, 0);
        member.most = launcher->most < 0 ? MOST_WORKERS : launcher->most;
    }
    VEC_PUSH(&launch->members, member);
}

/* Each of these regroups by itself, or has no group. */
static bool copes(const struct launcher *launcher)
{
    const struct command_line *line = &launcher->line;
    const char *variable;
    const json_t *value;
    json_object_foreach (line->variables, variable, value)
        if (text_starts(variable, "TORCHFT_") || text_starts(variable, "DMLC_PS_ROOT_") ||
            text_starts(variable, "PADDLE_PSERVER"))
            return true;
    return launcher->is_alone || fixed_size_is_elastic_horovod(line) ||
           command_line_runs(line, "dlrover-run") ||
           (command_line_runs(line, "ray") && command_line_runs(line, "start"));
}

/* A script that also has a number of steps stops at whichever comes first. */
static void find_epochs(struct workload *workload, const struct command_line *line)
{
    static const char *const keys[] = {"max_epochs", "num_train_epochs", "num_epochs", "epochs"};
    const char *steps = command_line_key(line, "max_steps");
    for (size_t i = 0; i < COUNT_OF(keys) && !workload->epochs; i++) {
        int epochs = command_line_count(command_line_key(line, keys[i]));
        if (epochs > 0 && epochs < MOST_WORKERS && (!steps || text_equal(steps, "-1")))
            workload->epochs = epochs;
    }
}

bool launch_add_workers(struct launch *launch, struct workload *workload, const json_t *template)
{
    int place = (int)workload->groups.count - 1;
    const struct worker_group *group = &workload->groups.items[place];
    struct launcher launcher;
    read_launcher(&launcher, launch, workload, template, group->shape->gpus.cards);
    elasticity_weigh(workload, &launcher.sign);
    if (launcher.nodes && (launcher.least < 0 || launcher.most < 0) && !launcher.sign.certainty)
        reading_warn(workload,
                     "the launcher's --nnodes=%.60s cannot be read from the template; " STATE_RANGE,
                     launcher.nodes);
    if (!launcher.is_alone)
        find_host(workload, &launcher.line);
    find_restarts(workload, &launcher);
    find_epochs(workload, &launcher.line);
    shutdown_read(&workload->shutdown, template, &launcher.line, launcher.has_range);
    add_member(launch, &launcher, place, group->size);
    launch->needs_all |= !copes(&launcher);
    launch->has_torchrun |= command_line_runs(&launcher.line, TORCHRUN);
    launch->workers_have_range |= launcher.has_range;
    workload->declared |= launcher.has_range;
    command_line_clear(&launcher.line);
    return launcher.has_range;
}

void launch_add_others(struct launch *launch, struct workload *workload, int pods,
                       const json_t *template)
{
    struct launcher launcher;
    read_launcher(&launcher, launch, workload, template, 0);
    fixed_size_note(&launch->beside, (int)launcher.sign.certainty, "%s", launcher.sign.why);
    add_member(launch, &launcher, -1, pods);
    /* Horovod starts the workers' processes from there. */
    if (fixed_size_is_elastic_horovod(&launcher.line) && !launcher.sign.certainty)
        launch->workers_have_range = launch->has_coordinator = workload->declared = true;
    command_line_clear(&launcher.line);
}

/* Pods that are given the same range are taken to be nodes of the same world. */
static void bound_world(const struct launch *launch, struct workload *workload,
                        const struct launch_member *first)
{
    bool chosen[MOST_GROUPS] = {0};
    int others = 0;
    VEC_FOREACH (member, &launch->members) {
        if (member->least != first->least || member->most != first->most)
            continue;
        if (member->group >= 0 && member < first)
            return;
        if (member->group >= 0)
            chosen[member->group] = true;
        else
            others = int_min(others + member->pods, MOST_WORKERS);
    }
    total_bounds_apply(workload, chosen, first->least - others,
                       first->most < MOST_WORKERS ? first->most - others : MOST_WORKERS);
}

/* As TorchX lays a job out: train-0, train-1 and so on, each with a command of its own. */
static bool has_group_per_node(const struct workload *workload)
{
    if (workload->groups.count < 2)
        return false;
    const char *first = workload->groups.items[0].name;
    size_t stem = strlen(first);
    while (stem && strchr("0123456789", first[stem - 1]))
        stem--;
    VEC_FOREACH (group, &workload->groups)
        if (group->size != 1 || strncmp(group->name, first, stem) != 0 ||
            (size_t)command_line_count(group->name + stem) >= workload->groups.count)
            return false;
    return true;
}

void launch_conclude(struct launch *launch, struct workload *workload)
{
    if (has_group_per_node(workload))
        elasticity_weigh(workload,
                         &(struct fixed_size){FIXED_LIKELY,
                                              "each of its nodes is a group of its own, which a "
                                              "resize would copy or drop; make them one group"});
    if (!launch->workers_have_range)
        elasticity_weigh(workload, &launch->beside);
    workload->copes = !launch->needs_all || (launch->has_coordinator && !launch->has_torchrun);
    workload->sized_at_start =
        launch->operator_sets_size && !launch->workers_have_range && !workload->copes;
    VEC_FOREACH (member, &launch->members) {
        if (member->group < 0 || !member->most || workload->groups.count > MOST_GROUPS)
            continue;
        struct worker_group *group = &workload->groups.items[member->group];
        if (launch->members.count > 1) {
            bound_world(launch, workload, member);
        } else {
            group->min = int_max(group->min, member->least);
            group->max = int_min(group->max, member->most);
        }
    }
    VEC_CLEAR(&launch->members);
}

bool launcher_apply(struct workload *workload, const json_t *template)
{
    struct launch launch = {0};
    bool has_range = launch_add_workers(&launch, workload, template);
    launch_conclude(&launch, workload);
    return has_range;
}

void launcher_read_shutdown(struct workload *workload, const json_t *template)
{
    AUTO_COMMAND_LINE line = {0};
    command_line_read(&line, template);
    find_epochs(workload, &line);
    shutdown_read(&workload->shutdown, template, &line, false);
}

void launcher_apply_horovod(struct workload *workload, struct worker_group *group,
                            const json_t *template, int slots)
{
    AUTO_COMMAND_LINE line = {0};
    command_line_read(&line, template);
    bool is_elastic = fixed_size_is_elastic_horovod(&line);
    struct fixed_size sign = {0};
    fixed_size_find(&sign, &line,
                    &(struct fixed_size_context){
                        .has_range = is_elastic,
                        .has_hosts = true,
                        .has_listed_sizes = labels_get(workload->annotations, "gputide/sizes"),
                        .gpus = slots,
                    });
    elasticity_weigh(workload, &sign);
    workload->declared |= is_elastic;
    /* Under these operators, a job that can be resized at all is Horovod's. */
    workload->copes = true;
    if (!is_elastic && !sign.certainty)
        reading_warn(workload, "its launcher's command does not show horovodrun, so nothing "
                               "confirms that it is elastic; " STATE_RANGE);
    if (!is_elastic)
        return;
    const char *most = command_line_flag(&line, HOROVOD_MOST);
    int low = command_line_count(command_line_flag(&line, HOROVOD_LEAST));
    int high = command_line_count(most);
    int stated = command_line_count(command_line_flag(&line, "--slots-per-host --slots"));
    slots = slots > 0 ? slots : int_max(stated, 1);
    if (low < 0 || (most && high < 0))
        reading_warn(workload, "the launcher's --min-np or --max-np cannot be read from the "
                               "template; " STATE_RANGE);
    group->min = int_max(group->min, (low + slots - 1) / slots);
    if (high >= 0)
        group->max = int_min(group->max, (high + slots - 1) / slots);
    if (!command_line_flag(&line, "--blacklist-cooldown-range"))
        reading_warn(workload, "Horovod never takes back a host name that it has lost, and a "
                               "regrown worker reuses one; add --blacklist-cooldown-range to "
                               "horovodrun");
}

bool launcher_may_exit_cleanly(const json_t *template)
{
    AUTO_COMMAND_LINE line = {0};
    command_line_read(&line, template);
    /* Arguments alone go to the image's entry point, which may be a wrapper. */
    const json_t *first = json_array_get(json_at(template, "spec.containers"), 0);
    return !json_at(first, "command") ||
           !(command_line_starts_with(&line, "torchrun") ||
             (command_line_starts_with(&line, PYTHON) &&
              text_equal(command_line_flag(&line, "-m"), "torch.distributed.run")));
}
