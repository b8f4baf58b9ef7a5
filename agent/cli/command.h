/*
 * The command line. Each command is one `struct command`, in a file of its name, and one row in
 * COMMANDS. A command works in one of four ways:
 *
 *   - It asks the service over the control socket: status, explain, pause, hold, reload, notify.
 *   - It starts a read-only agent of its own (read_only.h): init, doctor, check --live.
 *   - It reads files or the journal: check, log, report, replay, rbac, prices.
 *   - It is the process itself: run, demo, watch-vm.
 */
#pragma once

#include "agent/core/config.h"

enum exit_status {
    EXIT_OK,
    EXIT_FAILED,
    EXIT_USAGE, /* bad usage, configuration or input file */
};

struct command_option {
    const char *name;  /* without the dashes */
    const char *value; /* such as "DURATION"; NULL for a switch */
    const char *help;
};

struct invocation {
    const struct command *command;
    const char *config_path;
    bool config_given, json;
    struct text_list operands;
    char **rest; /* after "--", ending in NULL; NULL if there was none */
    VEC(struct given_option { const char *name, *value; }) options;
};

struct command {
    const char *name;
    const char *operands; /* for the usage line, such as "JOB"; may be NULL */
    size_t least_operands, most_operands;
    const char *summary, *details;        /* one line, and an optional paragraph for --help */
    bool reports;                         /* takes --json */
    bool takes_rest;                      /* takes "-- COMMAND" */
    const struct command_option *options; /* ends in {0}; may be NULL */
    enum exit_status (*run)(const struct invocation *invocation);
};

/* clang-format off */
#define COMMANDS(X)                                                                                \
    X(init) X(run) X(demo) X(check) X(doctor) X(status) X(explain) X(log) X(prices) X(pause)       \
    X(resume) X(hold) X(reload) X(notify) X(watch_vm) X(test_alert) X(replay) X(report) X(rbac)
/* clang-format on */

#define X(name) extern const struct command name##_command;
COMMANDS(X)
#undef X

/* Reads the command line and runs the command that it names. */
enum exit_status command_main(int argc, char **argv);

/* The value of an option, "" for a switch, or NULL if it was not given. */
const char *command_option(const struct invocation *invocation, const char *name);

/* These print what is wrong and return false. An absent option leaves the value alone. */
bool command_int(const struct invocation *invocation, const char *name, int least, int most,
                 int *value);
bool command_duration(const struct invocation *invocation, const char *name, msec *value);
/* A time, a date (UTC) or a duration, which counts back from now. */
bool command_moment(const struct invocation *invocation, const char *name, msec *value);

/* Prints "gputide: ..." on standard error and returns `status`. */
enum exit_status command_fail(enum exit_status status, const char *format, ...) PRINTF(2, 3);
void command_print_json(const json_t *value);
/* Prints and empties the faults; true if there were any. */
bool command_print_faults(struct faults *faults);

/* NULL after printing every fault: exit with EXIT_USAGE. */
struct config *command_config(const struct invocation *invocation);
/* The same with only the secrets that the command needs; see conf_read(). */
struct config *command_config_for(const struct invocation *invocation, const char *secrets_of);
/* Works even while the rest of the file is at fault. The caller frees it. NULL as above. */
char *command_state_dir(const struct invocation *invocation);
/* Sends `request`, which is taken over, to the service. NULL after printing why, with *status. */
json_t *command_ask(const struct invocation *invocation, json_t *request, enum exit_status *status);
