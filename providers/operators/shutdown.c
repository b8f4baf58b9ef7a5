#include "providers/operators/shutdown.h"

#include "providers/operators/fixed_size.h"

#include <string.h>

#define SHELLS "sh bash dash ash zsh"
#define BLANKS " \t\r\n"

/* Of Kubernetes' grace period, and of both of torchrun's waits. */
static const msec default_wait = 30 * SECOND;

/* Whether a command ends in a pipe or in the background, where it runs in a subshell. */
static bool is_in_subshell(const char *command)
{
    for (const char *at = command; *at && *at != ';' && *at != '\n'; at++) {
        if (*at == '\\' && at[1])
            at++;
        else if (text_starts(at, "&&") || text_starts(at, "||"))
            return false;
        else if (*at == '|' || (*at == '&' && at[-1] != '>' && at[1] != '>'))
            return true;
    }
    return false;
}

/* `exec` with redirections alone leaves the shell in place. */
static bool execs_program(const char *script)
{
    for (const char *at = script; (at = strstr(at, "exec ")); at++) {
        const char *command = at + strlen("exec ");
        command += strspn(command, " ");
        if ((at == script || strchr(BLANKS ";&|", at[-1])) && !strchr("<>&0123456789", *command) &&
            !is_in_subshell(command))
            return true;
    }
    return false;
}

static bool is_one_plain_command(const char *script)
{
    for (const char *at = script + strspn(script, BLANKS); *at; at++) {
        if (*at == '\\' && at[1])
            at++;
        else if (strchr(";&|<>", *at) || (*at == '\n' && at[strspn(at, BLANKS)]))
            return false;
    }
    return true;
}

static enum signal_path path_through_script(const char *script, const struct command_line *line)
{
    /* Only bash replaces itself with a lone command in every version; Debian's sh never does. */
    if (execs_program(script) || command_line_runs(line, "trap") ||
        (command_line_starts_with(line, "bash") && is_one_plain_command(script)))
        return text_ends(script, ".sh") ? SIGNAL_UNSEEN : SIGNAL_ARRIVES;
    return SIGNAL_STOPS_AT_SHELL;
}

static enum signal_path find_path(const json_t *container, const struct command_line *line)
{
    AUTO_JSON *words = json_array();
    if (json_array_extend(words, json_at(container, "command")) != 0 || !json_array_size(words))
        return SIGNAL_UNSEEN;
    json_array_extend(words, json_at(container, "args"));
    if (!command_line_starts_with(line, SHELLS))
        return text_ends(json_string_value(json_array_get(words, 0)), ".sh") ? SIGNAL_UNSEEN
                                                                             : SIGNAL_ARRIVES;
    for (size_t i = 1; i + 1 < json_array_size(words); i++) {
        const char *flag = json_string_value(json_array_get(words, i));
        const char *script = json_string_value(json_array_get(words, i + 1));
        if (script && text_starts(flag, "-") && flag[1] != '-' && strchr(flag, 'c'))
            return path_through_script(script, line);
    }
    return SIGNAL_UNSEEN;
}

/* -1 unless the text starts with a number of seconds. */
static msec read_seconds(const char *text)
{
    AUTO_FREE char *digits = text ? xstrndup(text, strcspn(text, ",")) : NULL;
    int seconds = command_line_count(digits);
    return seconds < 0 ? -1 : seconds * SECOND;
}

static msec find_torchrun_wait(const struct command_line *line)
{
    static const char *const variables[] = {"PET_SHUTDOWN_TIMEOUT",
                                            "TORCH_ELASTIC_SHUTDOWN_TIMEOUT"};
    for (size_t i = 0; i < COUNT_OF(variables); i++)
        if (command_line_has(line, "--shutdown-timeout", variables[i]))
            return read_seconds(command_line_option(line, "--shutdown-timeout", variables[i]));
    return default_wait;
}

static msec find_last_call(const struct command_line *line)
{
    static const char key[] = "last_call_timeout=";
    const char *settings = command_line_option(line, "--rdzv-conf", "PET_RDZV_CONF");
    const char *setting = settings ? strstr(settings, key) : NULL;
    return setting ? read_seconds(setting + strlen(key)) : default_wait;
}

/* After a flag the word is a value, as in --strategy deepspeed. */
static bool runs_deepspeed(const struct command_line *line)
{
    struct command_line rest = command_line_from(line, "deepspeed");
    if (!rest.words.count || text_starts(rest.words.items[0], "-"))
        return false;
    return rest.words.items == line->words.items || !text_starts(rest.words.items[-1], "--") ||
           text_equal(rest.words.items[-1], "--");
}

static msec find_grace(const json_t *template)
{
    const json_t *seconds = json_at(template, "spec.terminationGracePeriodSeconds");
    if (!json_is_integer(seconds))
        return default_wait;
    json_int_t given = json_integer_value(seconds);
    return given > DAY / SECOND ? DAY : time_latest(given, 0) * SECOND;
}

void shutdown_read_grace(struct shutdown *shutdown, const json_t *template)
{
    msec grace = find_grace(template);
    shutdown->grace = shutdown->known && shutdown->grace < grace ? shutdown->grace : grace;
    shutdown->known = true;
}

void shutdown_read(struct shutdown *shutdown, const json_t *template,
                   const struct command_line *line, bool has_range)
{
    shutdown_read_grace(shutdown, template);
    enum signal_path path =
        find_path(json_array_get(json_at(template, "spec.containers"), 0), line);
    shutdown->path = path > shutdown->path ? path : shutdown->path;
    shutdown->signals_in_turn |= runs_deepspeed(line);
    /* accelerate starts its processes through torchrun's agent. */
    if (!command_line_runs(line, TORCHRUN " accelerate"))
        return;
    shutdown->torchrun_wait =
        time_earliest(shutdown->torchrun_wait, time_latest(find_torchrun_wait(line), 0));
    msec last_call = has_range ? find_last_call(line) : -1;
    if (last_call >= 0) {
        shutdown->has_last_call = true;
        shutdown->last_call = last_call;
    }
}
