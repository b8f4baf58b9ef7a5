/* `gputide demo`: this file sets the scene and moves the world; the agent's lines are its own. */
#include "agent/cli/command.h"
#include "agent/cli/simulation.h"
#include "agent/core/log_entry.h"

#include <string.h>
#include <time.h>
#include <unistd.h>

#define POLICY                                                                                     \
    "policies = ( {\n"                                                                             \
    "  name = \"research\"; selector = \"team=research\"; min = 2; max = 8;\n"                     \
    "  on_preemption = \"migrate\";\n"                                                             \
    "  rules = (\n"                                                                                \
    "    { name = \"too-dear\"; when = \"price.ratio > 0.7\"; scale = \"min\"; },\n"               \
    "    { name = \"idle\";     when = \"gpu.util < 20\"; for = \"15m\"; scale = \"min\"; },\n"    \
    "    { name = \"cheap\";    when = \"offer.ratio < 0.4 and gpu.util > 70\"; scale = "          \
    "\"+2\"; },\n"                                                                                 \
    "    { name = \"restore\";  when = \"job.size < job.initial and gpu.util > 50\"; scale = "     \
    "\"initial\"; }\n"                                                                             \
    "  );\n"                                                                                       \
    "} );\n"

enum {
    NODES = 9,
    FIRST_SIZE = 4,
    MOST_SHOWN = 8,
    TEXT_COLUMN = 7,
    WIDTH = 100,
};

#define MORNING ((msec)1803888000 * SECOND) /* a Monday, 08:00 UTC */

struct demo {
    struct simulation simulation;
    struct sim_zone *zone;
    struct sim_job *job;
    bool paced, styled;
    int resizes, notices;
};

struct scene {
    const char *story;
    double price_ratio, util;
    bool reclaims;
    msec length;
};

static const struct scene scenes[] = {
    {"Spot costs 30% of on-demand, and the job's GPUs are busy.", 0.3, 90, false, HOUR},
    {"The spot price jumps to 85% of on-demand.", 0.85, 90, false, HOUR},
    {"The price falls back to 50%.", 0.5, 90, false, HOUR},
    {"The cloud gives two minutes' notice on the node of the second of its four workers.", 0.5, 90,
     true, HOUR},
    {"The data loader hangs, and the GPUs go idle.", 0.5, 3, false, HOUR},
    {"Somebody fixes the data loader.", 0.5, 90, false, HOUR},
};

static void linger(const struct demo *demo, msec span)
{
    (void)fflush(stdout);
    if (demo->paced)
        nanosleep(&(struct timespec){span / SECOND, span % SECOND * 1000000}, NULL);
}

static void print_clock(const struct demo *demo)
{
    printf("%.5s  ", time_format(loop_wall(demo->simulation.loop)).text + strlen("2027-03-01T"));
}

static void print_wrapped(const char *text, int column)
{
    size_t room = (size_t)(WIDTH - column);
    for (const char *space; strlen(text) > room && (space = memrchr(text, ' ', room + 1));
         text = space + 1)
        printf("%.*s\n%*s", (int)(space - text), text, column, "");
    puts(text);
}

static void on_entry(void *context, const struct log_entry *entry)
{
    struct demo *demo = context;
    bool resize = entry->type == ENTRY_RESIZE;
    if (!resize && entry->type != ENTRY_BLOCKED && entry->type != ENTRY_NOTICE)
        return;
    /* The resize that follows says the same as a second entry about one notice. */
    if (entry->type == ENTRY_NOTICE && demo->notices++)
        return;
    demo->resizes += resize && entry->from != entry->to;
    char sizes[32];
    if (resize)
        text_format(sizes, sizeof sizes, "%d -> %d %.*s%.*s", entry->from, entry->to, entry->to,
                    "########", MOST_SHOWN - entry->to, "........");
    else
        text_copy(sizes, sizeof sizes, entry->type == ENTRY_BLOCKED ? "waits" : "sees");
    print_clock(demo);
    const char *cause = entry->reason == REASON_RULE ? entry->rule : reason_name(entry->reason);
    int column = TEXT_COLUMN + printf("%-17s%-9s ", sizes, cause);
    print_wrapped(entry->message, column);
    linger(demo, 700);
}

static void play(struct demo *demo, const struct scene *scene)
{
    struct sim *sim = demo->simulation.sim;
    putchar('\n');
    print_clock(demo);
    printf(demo->styled ? "\033[1m%s\033[0m\n" : "%s\n", scene->story);
    linger(demo, 1200);
    demo->zone->price = (money)(scene->price_ratio * SIM_ON_DEMAND);
    demo->job->util = scene->util;
    const struct sim_pod *middle = sim_worker(sim, demo->job, 1);
    if (scene->reclaims && middle && middle->node)
        sim_reclaim(sim, middle->node, 2 * MINUTE);
    sim_run(demo->simulation.sim, scene->length);
}

static void introduce(const struct demo *demo)
{
    printf(
        "gputide runs here against a simulated cluster and market, on a fast clock. Nothing real "
        "is touched.\nThe training job %s/%s starts with %d workers, under this policy:\n\n%s",
        SIM_NAMESPACE, demo->job->name, FIRST_SIZE, POLICY);
    linger(demo, 4 * SECOND);
}

static void conclude(const struct demo *demo)
{
    printf("\nAfter %s and %d resizes, the job runs on %d workers.\n\n",
           duration_format(loop_wall(demo->simulation.loop) - MORNING).text, demo->resizes,
           sim_running(demo->simulation.sim, demo->job));
    puts("Next, try it on your own cluster. A dry run changes nothing.\n"
         "  1. gputide init > gputide.conf           writes a dry run for your cluster\n"
         "  2. gputide doctor -c gputide.conf        tries each source and permission\n"
         "  3. gputide run -c gputide.conf           logs what it would do\n"
         "  4. gputide explain JOB -c gputide.conf   says why\n"
         "When you agree with its decisions, set mode = \"enforce\".");
}

static enum exit_status run(const struct invocation *invocation)
{
    bool terminal = isatty(STDOUT_FILENO);
    struct demo demo = {
        .paced = terminal && !command_option(invocation, "fast"),
        .styled = terminal && !getenv("NO_COLOR") && !text_equal(getenv("TERM"), "dumb"),
    };
    struct simulation *simulation = &demo.simulation;
    simulation_init(simulation, MORNING, 1);
    simulation->logged = on_entry;
    simulation->context = &demo;
    demo.zone = sim_add_zone(simulation->sim, "us-west-2a", SIM_ON_DEMAND);
    for (int i = 0; i < NODES; i++)
        sim_add_node(simulation->sim, demo.zone, true);
    demo.job = sim_add_job(simulation->sim, "bert", "team=research", FIRST_SIZE);

    struct error error;
    bool started =
        simulation_start_agent(simulation, "version = 2; mode = \"enforce\";\n" POLICY, &error);
    if (started) {
        introduce(&demo);
        for (size_t i = 0; i < COUNT_OF(scenes); i++)
            play(&demo, &scenes[i]);
        conclude(&demo);
    }
    simulation_clear(simulation);
    return started ? EXIT_OK : command_fail(EXIT_FAILED, "%s", error.text);
}

const struct command demo_command = {
    .name = "demo",
    .summary = "Watch the service manage a simulated job",
    .details = "Runs the real service against a built-in cluster and market, on a fast clock.\n"
               "It reads no file and contacts nothing.",
    .options =
        (const struct command_option[]){
            {"fast", NULL, "do not pause between lines on a terminal"},
            {0},
        },
    .run = run,
};
