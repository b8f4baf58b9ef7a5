/* The journal on a disk that is full, and in a file that is damaged or gone. */
#include "tests/unit/agent/journal_support.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

/* No file may grow past `size`, which SQLite meets as it does a full disk. */
static void limit_files(rlim_t size)
{
    struct rlimit limit;
    getrlimit(RLIMIT_FSIZE, &limit);
    limit.rlim_cur = size < limit.rlim_max ? size : limit.rlim_max;
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &limit);
}

TEST(journal, a_full_disk_fails_the_wait_and_loses_nothing)
{
    DISK disk = {0};
    REQUIRE(disk_open(&disk, "full"));
    put(&disk, "a", 1);
    put(&disk, "gone", 1);
    CHECK(commit(&disk));

    limit_files(100 * KIB);
    put(&disk, "a", 2);
    journal_put(disk.journal, "jobs", "gone", NULL);
    append(&disk, "log", START, 300, 1000);
    bool committed = commit(&disk);
    put(&disk, "b", 3);
    append(&disk, "log", START + 300, 1, 5);
    pass(&disk, 20 * SECOND);
    limit_files(RLIM_INFINITY);
    CHECK(!committed);
    CHECK(!journal_is_working(disk.journal));
    CHECK_HAS(disk.env.sources.list->error.text, "no space is left");
    CHECK(!journal_damaged_file(disk.journal));

    pass(&disk, 6 * SECOND);
    CHECK(journal_is_working(disk.journal));
    CHECK_INT(rows(&disk, "log").count, 301);
    REQUIRE(reopen(&disk));
    CHECK_INT(get(&disk, "a"), 2);
    CHECK_INT(get(&disk, "b"), 3);
    CHECK_INT(get(&disk, "gone"), -1);
}

TEST(journal, it_starts_on_a_full_disk_and_remembers)
{
    DISK disk = {0};
    REQUIRE(disk_open(&disk, "full-at-start"));
    put(&disk, "a", 1);
    shut(&disk);
    unlink(test_scratch_path("full-at-start/" JOURNAL_FILE_NAME "-shm"));
    limit_files(0);
    bool opened = reopen(&disk);
    limit_files(RLIM_INFINITY);
    REQUIRE(opened);
    CHECK(!journal_is_working(disk.journal));
    CHECK_INT(get(&disk, "a"), 1);
    pass(&disk, 6 * SECOND);
    CHECK(journal_is_working(disk.journal));
    CHECK(!journal_damaged_file(disk.journal));
}

static void scribble(const char *path, off_t offset)
{
    char noise[4096];
    memset(noise, 0xa5, sizeof noise);
    int fd = open(path, O_WRONLY | O_CLOEXEC);
    REQUIRE(fd >= 0);
    CHECK_INT(pwrite(fd, noise, sizeof noise, offset), sizeof noise);
    close(fd);
}

static void damage(const char *path, int how)
{
    if (how < 2)
        scribble(path, how ? 10 * 4096 : 0);
    else if (how < 5)
        CHECK_INT(truncate(path, (off_t[]){0, 8192, size_of(path) - 100}[how - 2]), 0);
    else
        run_sql(path, (const char *[]){"DROP TABLE state", "UPDATE state SET value = '{'",
                                       "PRAGMA application_id = 1"}[how - 5]);
}

TEST(journal, a_damaged_file_is_kept_as_it_was_and_a_new_one_begun)
{
    DISK disk = {0};
    REQUIRE(disk_open(&disk, "damaged"));
    CLEANUP(text_list_clear) struct text_list kept = {0};
    for (int how = 0; how < 8; how++) {
        put(&disk, "a", 1);
        append(&disk, "log", START, 100, 1000);
        shut(&disk);
        damage(disk.path, how);
        uint64_t before = digest_of(disk.path);

        REQUIRE(reopen(&disk));
        const char *name = journal_damaged_file(disk.journal);
        REQUIRE(CHECK_HAS(name, ".damaged-"));
        CHECK(digest_of(name) == before);
        CHECK(!text_list_has(&kept, name));
        text_list_add(&kept, name);
        CHECK(journal_is_working(disk.journal));
        CHECK_INT(get(&disk, "a"), -1);
    }
}

TEST(journal, a_file_lost_under_a_running_agent_is_rebuilt_with_all_state)
{
    DISK disk = {0};
    REQUIRE(disk_open(&disk, "lost"));
    for (int removed = 0; removed < 2; removed++) {
        put(&disk, "a", 10 + removed);
        CHECK(commit(&disk));
        CHECK_INT(removed ? unlink(disk.path) : truncate(disk.path, 100), 0);
        put(&disk, "b", 20 + removed);
        CHECK(!commit(&disk));
        pass(&disk, SECOND);
        CHECK(journal_is_working(disk.journal));
        CHECK(size_of(disk.path) > 100);
        CHECK_HAS(journal_damaged_file(disk.journal), ".damaged-");
        REQUIRE(reopen(&disk));
        CHECK_INT(get(&disk, "a"), 10 + removed);
        CHECK_INT(get(&disk, "b"), 20 + removed);
    }
}

TEST(journal, history_that_cannot_be_written_is_bounded_and_facts_go_first)
{
    DISK disk = {0};
    REQUIRE(disk_open(&disk, "bounded"));
    append(&disk, "log", START, 5, 10);
    append(&disk, "facts", START, 17, (int)MIB);
    CHECK(commit(&disk));
    CHECK_INT(rows(&disk, "log").count, 5);
    CHECK(rows(&disk, "facts").count < 16);
    REQUIRE(disk.env.sources.list->refusals.count == 1);
    CHECK_HAS(disk.env.sources.list->refusals.items[0].why, "dropped");
}

static const char *failure_of(const struct disk *disk)
{
    return disk->env.sources.list->error.text;
}

TEST(journal, a_place_that_cannot_hold_it_is_refused_with_the_fix)
{
    DISK disk = {0};
    test_write_file("plain-file", "");
    CHECK(!disk_open(&disk, "plain-file"));
    CHECK_HAS(disk.error.text, "Not a directory; set state_dir");
    CHECK(!journal_open(&disk.env, test_scratch_path("plain-file/below"), &disk.error));
    CHECK_HAS(disk.error.text, "Not a directory; set state_dir");

    const char *folder = test_scratch_path("taken"), *path = test_scratch_path("taken/journal.db");
    REQUIRE(mkdir(folder, 0700) == 0 && mkdir(path, 0700) == 0);
    CHECK(!journal_open(&disk.env, folder, &disk.error));
    CHECK_HAS(disk.error.text, "is not a file that this user may write");
    REQUIRE(rmdir(path) == 0 && symlink(path, path) == 0);
    CHECK(!journal_open(&disk.env, folder, &disk.error));
    CHECK_HAS(disk.error.text, "symbolic links");
}

static void append_one(void *disk)
{
    append(disk, "log", START + 3, 1, 5);
}

TEST(journal, a_batch_that_fails_half_way_leaves_nothing_and_is_written_later)
{
    DISK disk = {0};
    REQUIRE(disk_open(&disk, "half"));
    run_sql(disk.path, "CREATE TRIGGER refuse BEFORE INSERT ON history WHEN new.subject = 'odd' "
                       "BEGIN SELECT RAISE(ABORT, 'no'); END");
    put(&disk, "a", 1);
    append(&disk, "log", START, 3, 5);
    journal_sync(disk.journal, &(struct journal_wait){.done = note_outcome, .context = &(int){0}});
    struct timer during_commit;
    timer_init(&during_commit, disk.env.loop, append_one, &disk);
    timer_start(&during_commit, 0);
    pass(&disk, 10);
    CHECK_HAS(failure_of(&disk), "journal.db: constraint failed");
    CHECK_INT(rows(&disk, "log").count, 0);
    run_sql(disk.path, "DROP TRIGGER refuse");
    pass(&disk, 6 * SECOND);
    CHECK(journal_is_working(disk.journal) && !journal_damaged_file(disk.journal));
    CHECK_INT(rows(&disk, "log").count, 4);
    REQUIRE(reopen(&disk));
    CHECK_INT(get(&disk, "a"), 1);
}

TEST(journal, a_file_put_in_its_place_under_a_running_agent_is_kept_but_not_used)
{
    DISK disk = {0};
    REQUIRE(disk_open(&disk, "swapped"));
    put(&disk, "a", 1);
    CHECK(commit(&disk));
    const char *backup = test_write_file("backup", "somebody's backup");
    uint64_t digest = digest_of(backup);
    REQUIRE(rename(backup, disk.path) == 0);
    put(&disk, "b", 2);
    CHECK(!commit(&disk));
    CHECK_HAS(failure_of(&disk), "another file has taken its place");
    pass(&disk, SECOND);
    CHECK(digest_of(journal_damaged_file(disk.journal)) == digest);
    REQUIRE(reopen(&disk));
    CHECK(get(&disk, "a") == 1 && get(&disk, "b") == 2);
}

TEST(journal, a_damaged_file_stays_in_place_until_a_new_one_can_be_made)
{
    DISK disk = {0};
    REQUIRE(disk_open(&disk, "stuck"));
    const char *draft = test_scratch_path("stuck/" JOURNAL_FILE_NAME ".new");
    for (int full = 0; full < 2; full++) {
        shut(&disk);
        scribble(disk.path, 0);
        uint64_t digest = digest_of(disk.path);
        REQUIRE(full || mkdir(draft, 0700) == 0);
        limit_files(full ? 4 * KIB : RLIM_INFINITY);
        bool opened = reopen(&disk);
        limit_files(RLIM_INFINITY);
        REQUIRE(opened);
        CHECK_HAS(failure_of(&disk), full ? "no space is left" : "journal.db.new: File exists");
        CHECK_STR(journal_damaged_file(disk.journal), disk.path);
        CHECK(digest_of(disk.path) == digest);

        put(&disk, "a", full);
        rmdir(draft);
        pass(&disk, 6 * SECOND);
        CHECK(digest_of(journal_damaged_file(disk.journal)) == digest);
        REQUIRE(reopen(&disk));
        CHECK_INT(get(&disk, "a"), full);
    }
}

TEST(journal, a_trim_that_finds_tables_gone_has_the_file_rebuilt)
{
    DISK disk = {0};
    REQUIRE(disk_open(&disk, "tables"));
    put(&disk, "a", 1);
    CHECK(commit(&disk));
    run_sql(disk.path, "DROP TABLE streams");
    configure(&disk, "");
    pass(&disk, 6 * SECOND);
    CHECK(journal_is_working(disk.journal));
    CHECK_HAS(journal_damaged_file(disk.journal), ".damaged-");
    REQUIRE(reopen(&disk));
    CHECK_INT(get(&disk, "a"), 1);
}

TEST(journal, a_trim_without_a_connection_does_not_ask_to_be_repeated)
{
    struct journal_file file;
    journal_file_init(&file, test_scratch_path("unconnected"));
    atomic_bool yield = false;
    bool more = true;
    CHECK(journal_file_trim(&file, &(struct journal_limits){0}, START, &yield, &more, NULL));
    CHECK(!more);
    journal_file_clear(&file);
}

TEST(journal, damaged_history_is_reported_and_not_read_as_empty)
{
    static const char *const damages[] = {"UPDATE history SET value = '{'", "DROP TABLE history",
                                          NULL};
    DISK disk = {0};
    REQUIRE(disk_open(&disk, "unreadable"));
    append(&disk, "log", START, 3, 5);
    shut(&disk);
    for (size_t i = 0; i < COUNT_OF(damages); i++) {
        if (damages[i])
            run_sql(disk.path, damages[i]);
        else
            CHECK_INT(truncate(disk.path, 0), 0);
        CHECK(!journal_scan(disk.folder, &(struct journal_query){.stream = "log"}, measure,
                            &(struct span){0}, &disk.error));
        CHECK_HAS(disk.error.text, "journal.db is damaged");
    }
}
