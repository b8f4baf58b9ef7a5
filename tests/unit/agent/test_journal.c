#include "tests/unit/agent/journal_support.h"

#include <unistd.h>

TEST(journal, state_and_history_survive_a_restart)
{
    DISK disk = {0};
    REQUIRE(disk_open(&disk, "restart/nested"));
    put(&disk, "a", 1);
    put(&disk, "b", 2);
    CHECK(commit(&disk));
    put(&disk, "a", 3);
    journal_put(disk.journal, "jobs", "b", NULL);
    append(&disk, "log", START, 10, 5);
    CHECK_INT(get(&disk, "a"), 3);

    REQUIRE(reopen(&disk));
    CHECK_INT(get(&disk, "a"), 3);
    CHECK_INT(get(&disk, "b"), -1);
    CHECK_INT(rows(&disk, "log").count, 10);
    CHECK(!journal_damaged_file(disk.journal));
}

TEST(journal, history_is_read_by_subject_time_and_order)
{
    DISK disk = {0};
    REQUIRE(disk_open(&disk, "query"));
    append(&disk, "log", START, 10, 5);
    append(&disk, "ledger", START, 3, 5);
    CHECK(commit(&disk));
    struct span span = scan(&disk, (struct journal_query){"log", "odd", .newest_first = true});
    CHECK_INT(span.first, START + 9);
    CHECK_INT(span.last, START + 1);
    span = scan(&disk, (struct journal_query){"log", .from = START + 2, .until = START + 5});
    CHECK_INT(span.count, 3);
    CHECK_INT(scan(&disk, (struct journal_query){"log", .subject = "' OR 1 --"}).count, 0);
}

TEST(journal, upkeep_builds_the_index_and_retention_keeps_it_exact)
{
    DISK disk = {0};
    REQUIRE(disk_open(&disk, "indexed"));
    AUTO_JSON *entry = json_pack("{ss}", "reason", "reclaim");
    for (int i = 0; i < 1000; i++)
        journal_append(disk.journal, "log", START - (i % 2 ? 30 * MINUTE : 0), "bert", entry);
    CHECK(commit(&disk));
    configure(&disk, "journal = { keep = \"80m\"; };");
    for (int hours = 0; hours < 2; hours++) {
        pass(&disk, hours ? HOUR : MINUTE);
        struct journal_file file = {0};
        int64_t indexed = 0;
        CHECK_INT(journal_connect(disk.path, SQLITE_OPEN_READONLY, &file.db), SQLITE_OK);
        CHECK(journal_has_index(file.db));
        journal_sql_number(file.db, "SELECT count(*) FROM reasons", &indexed);
        CHECK_INT(indexed, hours ? 500 : 1000);
        journal_disconnect(&file);
    }
}

TEST(journal, a_second_agent_is_refused_even_without_the_lock_file)
{
    DISK disk = {0};
    REQUIRE(disk_open(&disk, "lock"));
    CHECK_INT(unlink(test_scratch_path("lock/lock")), 0);
    CHECK(!journal_open(&disk.env, disk.folder, &disk.error));
    CHECK_HAS(disk.error.text, "already running");
    CHECK(reopen(&disk));
}

TEST(journal, a_newer_format_is_refused_untouched)
{
    DISK disk = {0};
    REQUIRE(disk_open(&disk, "newer"));
    put(&disk, "a", 1);
    shut(&disk);
    run_sql(disk.path, "PRAGMA user_version = 2; DROP TABLE state");
    uint64_t before = digest_of(disk.path);

    CHECK(!reopen(&disk));
    CHECK_HAS(disk.error.text, "has format 2");
    CHECK(!journal_scan(disk.folder, &(struct journal_query){.stream = "log"}, measure, NULL,
                        &disk.error));
    CHECK_HAS(disk.error.text, "has format 2");
    CHECK(digest_of(disk.path) == before);
}

TEST(journal, a_newer_format_that_is_still_in_the_log_is_refused_untouched)
{
    DISK disk = {0};
    sqlite3 *db;
    REQUIRE(disk_open(&disk, "newer-log"));
    shut(&disk);
    CHECK_INT(journal_connect(disk.path, SQLITE_OPEN_READWRITE, &db), SQLITE_OK);
    CHECK_INT(journal_sql(db, "PRAGMA user_version = 7"), SQLITE_OK);
    sqlite3_close(db);
    const char *log = test_scratch_path("newer-log/" JOURNAL_FILE_NAME "-wal");
    uint64_t file_before = digest_of(disk.path), log_before = digest_of(log);

    CHECK(size_of(log) > 0);
    CHECK(!reopen(&disk));
    CHECK_HAS(disk.error.text, "has format 7");
    CHECK(digest_of(disk.path) == file_before && digest_of(log) == log_before);
}

TEST(journal, each_stream_is_kept_for_its_own_time)
{
    static const char *const streams[] = {"facts", "log", "ledger"};
    static const int days[] = {500, 100, 40, 1};
    DISK disk = {0};
    REQUIRE(disk_open(&disk, "age"));
    put(&disk, "a", 1);
    for (size_t i = 0; i < COUNT_OF(streams); i++)
        for (size_t j = 0; j < COUNT_OF(days); j++)
            append(&disk, streams[i], START - days[j] * DAY, 150, 5);
    configure(&disk, "");
    pass(&disk, 30 * SECOND);
    for (size_t i = 0; i < COUNT_OF(streams); i++)
        CHECK_INT(rows(&disk, streams[i]).count, 150 * ((int)i + 1));

    configure(&disk, "journal = { keep = \"1h\"; };");
    append(&disk, "log", START - 55 * MINUTE, 1, 5);
    pass(&disk, 30 * SECOND);
    CHECK_INT(rows(&disk, "log").count, 1);
    pass(&disk, HOUR);
    CHECK_INT(rows(&disk, "log").count, 0);
    REQUIRE(reopen(&disk));
    CHECK_INT(get(&disk, "a"), 1);
}

TEST(journal, over_its_size_it_gives_up_facts_first_and_the_file_shrinks)
{
    DISK disk = {0};
    REQUIRE(disk_open(&disk, "size"));
    append(&disk, "log", START, 300, 1000);
    append(&disk, "facts", START, 4000, 1000);
    configure(&disk, "journal = { max_facts_size = \"2MB\"; };");
    pass(&disk, 30 * SECOND);
    CHECK_NEAR(rows(&disk, "facts").count, 1950, 50);

    configure(&disk, "journal = { max_size = \"1MB\"; };");
    pass(&disk, 30 * SECOND);
    CHECK_NEAR(rows(&disk, "facts").count, 400, 300);
    CHECK_INT(rows(&disk, "facts").last, START + 3999);
    CHECK_INT(rows(&disk, "log").count, 300);

    append(&disk, "log", START + 300, 2000, 1000);
    pass(&disk, 30 * SECOND);
    CHECK_INT(rows(&disk, "facts").count, 0);
    CHECK_NEAR(rows(&disk, "log").count, 700, 300);
    CHECK_INT(rows(&disk, "log").last, START + 2299);
    shut(&disk);
    CHECK(size_of(disk.path) < 1000000 + 1100000);
}

TEST(journal, in_memory_it_holds_state_and_answers_waits)
{
    DISK disk = {0};
    env_init(&disk.env, loop_new_simulated(START, 1));
    REQUIRE(reopen(&disk));
    put(&disk, "a", 1);
    append(&disk, "log", START, 1, 1);
    CHECK(commit(&disk));
    CHECK_INT(get(&disk, "a"), 1);
    CHECK(!disk.env.sources.list);
}

TEST(journal, closing_it_commits_and_leaves_a_wait_safe_to_cancel)
{
    DISK disk = {0};
    REQUIRE(disk_open(&disk, "closed"));
    int outcome = 0;
    struct journal_wait wait = {.done = note_outcome, .context = &outcome};
    put(&disk, "a", 1);
    journal_sync(disk.journal, &wait);
    REQUIRE(reopen(&disk));
    CHECK(!outcome && !wait.journal);
    CHECK_INT(get(&disk, "a"), 1);
}
