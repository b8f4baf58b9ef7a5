#include "agent/cli/command.h"
#include "agent/core/module.h"
#include "agent/journal/journal.h"
#include "base/io/file.h"
#include "providers/operators/catalog.h"
#include "tests/unit/test.h"

#include <string.h>

/* Without the backslashes of roff's "\-". The caller frees it. */
static char *read_page(const char *path)
{
    AUTO_BUF page = BUF(MIB);
    CHECK(file_read(test_source_path(path), &page, NULL));
    char *text = xstrdup(buf_text(&page)), *end = text;
    for (const char *at = text; *at; at++)
        if (!text_starts(at, "\\-"))
            *end++ = *at;
    *end = '\0';
    return text;
}

static void require_entry(const char *text, const char *page, const char *prefix, const char *name)
{
    AUTO_FREE char *entry = xasprintf("\\fB%s%s\\fP", prefix, name);
    AUTO_FREE char *wish = xasprintf("%s has %s%s", page, prefix, name);
    test_check(text && strstr(text, entry), wish, __FILE__, __LINE__);
}

static char *part_about(const char *page, const char *command)
{
    AUTO_FREE char *heading = xasprintf("\n.SS %s", command);
    const char *start = strstr(page, heading);
    if (!test_check(start, heading + 1, __FILE__, __LINE__))
        return NULL;
    const char *end = strstr(start + 1, "\n.S");
    return xstrndup(start, end ? (size_t)(end - start) : strlen(start));
}

TEST(man, every_command_is_there_with_its_options)
{
    static const struct command *const commands[] = {
#define X(name) &name##_command,
        COMMANDS(X)
#undef X
    };
    AUTO_FREE char *page = read_page("docs/man/gputide.8.in");
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        AUTO_FREE char *part = part_about(page, commands[i]->name);
        for (const struct command_option *each = commands[i]->options; each && each->name; each++)
            require_entry(part, "gputide.8.in", "--", each->name);
    }
}

static void require_keys(const char *page, const struct section *section)
{
    if (!section)
        return;
    for (const struct setting *row = section->settings; row && row->key; row++) {
        require_entry(page, "gputide.conf.5.in", "", row->key);
        require_keys(page, row->section);
    }
    for (const struct section *const *variant = section->variants; variant && *variant; variant++)
        require_keys(page, *variant);
}

TEST(man, every_key_is_there)
{
    AUTO_FREE char *page = read_page("docs/man/gputide.conf.5.in");
    const char *example = strstr(page, ".EX\n"), *end = strstr(page, ".EE\n");
    REQUIRE(example && end > example);
    example += strlen(".EX\n");
    AUTO_FREE char *text = xstrndup(example, (size_t)(end - example));
    struct faults faults = {0};
    struct config *config = config_load("example.conf", text, &faults);
    text_list_clear(&faults.lines);
    REQUIRE(config);

    require_keys(page, config->settings->origin.section);
    require_keys(page, &journal_section);
    require_keys(page, &catalog_section);
    require_keys(page, &policy_section);
    for (int i = 0; i < MODULE_COUNT; i++)
        require_keys(page, modules[i] ? modules[i]->settings : NULL);
    config_free(config);
}
