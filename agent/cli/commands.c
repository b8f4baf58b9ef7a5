/* Reading the command line, and --help. */
#include "agent/cli/command.h"

#include "base/columns.h"
#include "base/version.h"

#include <errno.h>
#include <signal.h>
#include <string.h>

static const struct command *const commands[] = {
#define X(name) &name##_command,
    COMMANDS(X)
#undef X
};

static void print_overview(FILE *out)
{
    (void)fputs("Usage: gputide COMMAND [-c FILE] [OPTION]...\n\n"
                "Resizes elastic training jobs on spot GPUs by your rules, and says why.\n\n",
                out);
    struct columns table = {0};
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        columns_add(&table, "%s", commands[i]->name);
        columns_add(&table, "%s", commands[i]->summary);
        columns_end_row(&table);
    }
    columns_print(&table, out, "  ");
    (void)fputs("\nNew here? Run `gputide demo`, then `gputide init`. For more on one command: "
                "gputide COMMAND --help\n",
                out);
}

static void add_option_row(struct columns *table, const char *name, const char *value,
                           const char *help)
{
    columns_add(table, "--%s %s", name, value ? value : "");
    columns_add(table, "%s", help);
    columns_end_row(table);
}

static void print_help(const struct command *command)
{
    printf("Usage: gputide %s [OPTION]...%s%s%s\n\n%s.\n", command->name,
           command->operands ? " " : "", command->operands ? command->operands : "",
           command->takes_rest ? " [-- COMMAND...]" : "", command->summary);
    if (command->details)
        printf("\n%s\n", command->details);
    putchar('\n');
    struct columns table = {0};
    columns_add(&table, "-c, --config FILE");
    columns_add(&table, "the configuration (default " DEFAULT_CONFIG_PATH ")");
    columns_end_row(&table);
    for (const struct command_option *option = command->options; option && option->name; option++)
        add_option_row(&table, option->name, option->value, option->help);
    if (command->reports)
        add_option_row(&table, "json", NULL, "print JSON");
    columns_print(&table, stdout, "  ");
}

static const struct command *find_command(const char *name)
{
    struct suggestion suggestion = {.typed = name};
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (text_equal(commands[i]->name, name))
            return commands[i];
        suggestion_offer(&suggestion, commands[i]->name);
    }
    if (suggestion.best)
        command_fail(EXIT_USAGE, "there is no command \"%s\"; did you mean \"%s\"?", name,
                     suggestion.best);
    else
        command_fail(EXIT_USAGE, "there is no command \"%s\"; see gputide --help", name);
    return NULL;
}

static const struct command_option config_option = {"config", "FILE", NULL};
static const struct command_option json_option = {"json", NULL, NULL};

static const struct command_option *find_option(const struct command *command, const char *word,
                                                size_t length)
{
    AUTO_FREE char *name = xstrndup(word, length);
    if (text_equal(name, "-c") || text_equal(name, "--config"))
        return &config_option;
    if (command->reports && text_equal(name, "--json"))
        return &json_option;
    struct suggestion suggestion = {.typed = name + strspn(name, "-")};
    for (const struct command_option *option = command->options; option && option->name; option++) {
        if (text_starts(name, "--") && text_equal(name + 2, option->name))
            return option;
        suggestion_offer(&suggestion, option->name);
    }
    if (suggestion.best)
        command_fail(EXIT_USAGE, "%s has no option %s; did you mean --%s?", command->name, name,
                     suggestion.best);
    else
        command_fail(EXIT_USAGE, "%s has no option %s; see gputide %s --help", command->name, name,
                     command->name);
    return NULL;
}

/* Takes the option at *cursor, and moves on past its value. */
static bool read_option(struct invocation *invocation, char ***cursor)
{
    const char *word = **cursor;
    bool joined = text_starts(word, "-c") && word[2] && word[2] != '=';
    size_t length = joined ? 2 : strcspn(word, "=");
    const struct command_option *option = find_option(invocation->command, word, length);
    if (!option)
        return false;
    const char *value = word[length] ? word + length + !joined : NULL;
    if (!option->value && value)
        return !command_fail(EXIT_USAGE, "--%s takes no value", option->name);
    if (option->value && !value)
        value = (*cursor)[1] ? *++*cursor : NULL;
    if (option->value && (!value || !*value))
        return !command_fail(EXIT_USAGE, "--%s needs a value: --%s %s", option->name, option->name,
                             option->value);

    if (option == &config_option) {
        invocation->config_path = value;
        invocation->config_given = true;
    } else if (option == &json_option) {
        invocation->json = true;
    } else {
        VEC_PUSH(&invocation->options, (struct given_option){option->name, value ? value : ""});
    }
    return true;
}

static bool read_arguments(struct invocation *invocation, char **words, char *const *command_word)
{
    const struct command *command = invocation->command;
    bool only_operands = false;
    for (; *words && !invocation->rest; words++) {
        if (words == command_word)
            continue;
        if (only_operands || **words != '-' || !(*words)[1])
            text_list_add(&invocation->operands, *words);
        else if (text_equal(*words, "--") && command->takes_rest)
            invocation->rest = words + 1;
        else if (text_equal(*words, "--"))
            only_operands = true;
        else if (!read_option(invocation, &words))
            return false;
    }
    if (invocation->rest && !*invocation->rest)
        return !command_fail(EXIT_USAGE, "a command must follow \"--\"");
    if (invocation->operands.count < command->least_operands)
        return !command_fail(EXIT_USAGE, "%s needs %s; see gputide %s --help", command->name,
                             command->operands, command->name);
    if (invocation->operands.count > command->most_operands)
        return !command_fail(EXIT_USAGE, "%s does not expect \"%s\"; see gputide %s --help",
                             command->name, invocation->operands.items[command->most_operands],
                             command->name);
    return true;
}

static bool has_word(char *const *words, const char *one, const char *other)
{
    for (; *words && !text_equal(*words, "--"); words++)
        if (text_equal(*words, one) || text_equal(*words, other))
            return true;
    return false;
}

/* Options may come before the command. */
static char **find_command_word(char **words)
{
    for (; *words && **words == '-'; words++)
        if ((text_equal(*words, "-c") || text_equal(*words, "--config")) && words[1])
            words++;
    return words;
}

static enum exit_status dispatch(char **words)
{
    char **command_word = find_command_word(words);
    bool wants_help = has_word(words, "--help", "-h");
    if (text_equal(*command_word, "help")) {
        wants_help = true;
        command_word++;
    }
    if (text_equal(*command_word, "version") ||
        (!*command_word && has_word(words, "--version", "-V"))) {
        printf("gputide %s\n", gputide_version);
        return EXIT_OK;
    }
    if (!*command_word) {
        print_overview(wants_help ? stdout : stderr);
        return wants_help ? EXIT_OK : EXIT_USAGE;
    }
    struct invocation invocation = {
        .command = find_command(*command_word),
        .config_path = DEFAULT_CONFIG_PATH,
    };
    enum exit_status status = invocation.command && wants_help ? EXIT_OK : EXIT_USAGE;
    if (invocation.command && wants_help)
        print_help(invocation.command);
    else if (invocation.command && read_arguments(&invocation, words, command_word))
        status = invocation.command->run(&invocation);
    text_list_clear(&invocation.operands);
    VEC_CLEAR(&invocation.options);
    return status;
}

enum exit_status command_main(int argc, char **argv)
{
    /* A peer that hangs up, or a file that meets its size limit, is an error and not the end. */
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN);
    enum exit_status status = dispatch(argv + (argc > 0));
    if ((fflush(stdout) != 0 || ferror(stdout)) && errno != EPIPE)
        return command_fail(EXIT_FAILED, "cannot write the output: %s", strerror(errno));
    return status;
}
