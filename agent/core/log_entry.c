#include "agent/core/log_entry.h"

#include "agent/core/agent.h"
#include "agent/core/backend.h"

static const char *const type_names[] = {"intent",  "resize", "outcome",
                                         "blocked", "notice", "operator"};

/* As the journal and `log --json` have it. */
static json_t *entry_to_json(const struct agent *agent, const struct log_entry *entry)
{
    json_t *value = json_object();
    json_set_text(value, "time", time_format_exact(agent_wall(agent)).text);
    json_set_text(value, "type", type_names[entry->type]);
    json_set_text(value, "reason", reason_name(entry->reason));
    json_set_text(value, "job", entry->job ? entry->job->name : entry->subject);
    if (entry->job) {
        json_set_text(value, "uid", entry->job->uid);
        json_set_text(value, "policy", entry->job->policy->name);
    }
    if (entry->rule)
        json_set_text(value, "rule", entry->rule);
    if (entry->has_sizes) {
        json_set_int(value, "from", entry->from);
        json_set_int(value, "to", entry->to);
    }
    if (entry->by_restart)
        json_set_bool(value, "by_restart", true);
    if (entry->outcome)
        json_set_text(value, "outcome", entry->outcome);
    json_set_bool(value, "dry_run", agent_is_dry_run(agent));
    json_set_text(value, "message", entry->message ? entry->message : "");
    return value;
}

char *entry_sentence(const json_t *entry)
{
    const char *type = json_text_at(entry, "type"), *outcome = json_text_at(entry, "outcome");
    const char *message = json_text_at(entry, "message");
    bool written = text_equal(type, "resize"), dry_run = json_true_at(entry, "dry_run");
    struct buf out = BUF(16 * KIB);
    if (text_equal(type, "intent"))
        buf_add_text(&out, json_at(entry, "to") ? "about to write " : "about to evict");
    if (written && json_true_at(entry, "by_restart") &&
        json_equal(json_at(entry, "from"), json_at(entry, "to")))
        buf_printf(&out, "%s at %d", dry_run ? "would restart" : "restarted",
                   (int)json_int_at(entry, "to", 0));
    else if (json_at(entry, "to"))
        buf_printf(&out, "%s%d -> %d",
                   !written  ? ""
                   : dry_run ? "would resize "
                             : "resized ",
                   (int)json_int_at(entry, "from", 0), (int)json_int_at(entry, "to", 0));
    else if (written)
        buf_add_text(&out, dry_run ? "would evict" : "evicted");
    if (outcome)
        buf_printf(&out, "%s%s", out.size ? " " : "", outcome);
    buf_printf(&out, "%s%s", out.size ? ": " : "", message ? message : "");
    return buf_take(&out);
}

void log_entry_add(struct agent *agent, const struct log_entry *entry)
{
    AUTO_JSON *value = entry_to_json(agent, entry);
    const char *subject = json_text_at(value, "job");
    journal_append(agent->journal, JOURNAL_LOG_STREAM, agent_wall(agent), subject ? subject : "",
                   value);

    AUTO_FREE char *sentence = entry_sentence(value);
    enum log_level level = entry->type == ENTRY_INTENT ? LOG_LEVEL_DEBUG
                           : entry->warning            ? LOG_LEVEL_WARNING
                                                       : LOG_LEVEL_INFO;
    if (agent->options.logged)
        agent->options.logged(agent->options.context, entry);
    else if (!agent->options.read_only)
        log_write(level, "%s%s%s [%s]", subject ? subject : "", subject ? ": " : "", sentence,
                  reason_name(entry->reason));
    if (entry->tell_owner && entry->job && entry->job->backend->tell_owner &&
        gate_allows(&agent->env.gate, NULL))
        entry->job->backend->tell_owner(entry, sentence);
    MODULES_CALL(agent, logged, entry);
}
