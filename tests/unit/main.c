/* Runs every registered test, or those whose "suite.name" contains the first argument. */
#include "tests/unit/test.h"

#include <CUnit/Basic.h>
#include <ftw.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <utlist.h>

struct registered {
    const char *suite, *name;
    void (*run)(void);
    struct registered *prev, *next;
};

struct kept_path {
    char *path;
    struct kept_path *next;
};

static struct registered *tests;
static struct kept_path *paths;
static char *scratch;
static void (*last_skipped)(void);
static unsigned skipped;

/* No test cuts the power, and SQLite's waits for the disk would be much of a scenario's time. */
int fdatasync(int file)
{
    (void)file;
    return 0;
}

void test_register(const char *suite, const char *name, void (*run)(void))
{
    struct registered *test = malloc(sizeof *test);
    if (!test)
        abort();
    *test = (struct registered){.suite = suite, .name = name, .run = run};
    DL_APPEND(tests, test);
}

__attribute__((format(printf, 4, 5))) static bool record(bool held, const char *file, int line,
                                                         const char *format, ...)
{
    char message[4096] = "";
    if (!held) {
        va_list args;
        va_start(args, format);
        vsnprintf(message, sizeof message, format, args);
        va_end(args);
    }
    CU_assertImplementation(held, (unsigned)line, message, file, "", CU_FALSE);
    return held;
}

bool test_check(bool held, const char *text, const char *file, int line)
{
    return record(held, file, line, "%s", text);
}

bool test_check_int(int64_t got, int64_t want, const char *text, const char *file, int line)
{
    return record(got == want, file, line, "%s is %" PRId64 ", not %" PRId64, text, got, want);
}

bool test_check_near(double got, double want, double slack, const char *text, const char *file,
                     int line)
{
    return record(fabs(got - want) <= slack, file, line, "%s is %.10g, not %.10g", text, got, want);
}

bool test_check_text(const char *got, const char *want, bool whole, const char *text,
                     const char *file, int line)
{
    bool held = got == want;
    if (got && want)
        held = whole ? strcmp(got, want) == 0 : strstr(got, want) != NULL;
    return record(held, file, line, "%s is \"%s\", %s \"%s\"", text, got ? got : "(null)",
                  whole ? "not" : "without", want ? want : "(null)");
}

static const char *join(const char *folder, const char *name)
{
    struct kept_path *kept = malloc(sizeof *kept);
    if (!kept || asprintf(&kept->path, "%s/%s", folder, name) < 0)
        abort();
    LL_PREPEND(paths, kept);
    return kept->path;
}

const char *test_data_path(const char *relative)
{
    const char *folder = getenv("GPUTIDE_TEST_DATA");
    if (folder && *folder)
        return join(folder, relative);
    CU_pTest test = CU_get_current_test();
    if (last_skipped != test->pTestFunc) {
        last_skipped = test->pTestFunc;
        skipped++;
        printf("skipped %s: GPUTIDE_TEST_DATA is not set\n", test->pName);
    }
    return NULL;
}

const char *test_source_path(const char *relative)
{
    const char *folder = getenv("GPUTIDE_SRCDIR");
    return join(folder ? folder : ".", relative);
}

const char *test_scratch_path(const char *name)
{
    static char template[] = "/tmp/gputide-unit.XXXXXX";
    if (!scratch && !(scratch = mkdtemp(template)))
        abort();
    return join(scratch, name);
}

const char *test_write_file(const char *name, const char *text)
{
    const char *path = test_scratch_path(name);
    FILE *file = fopen(path, "we");
    if (!file || fputs(text, file) < 0 || fclose(file) != 0)
        abort();
    return path;
}

static int remove_entry(const char *path, const struct stat *info, int type, struct FTW *walk)
{
    (void)info, (void)type, (void)walk;
    return remove(path);
}

static void add_matching_tests(const char *filter)
{
    struct registered *test;
    DL_FOREACH (tests, test) {
        char full_name[256];
        snprintf(full_name, sizeof full_name, "%s.%s", test->suite, test->name);
        if (!strstr(full_name, filter))
            continue;
        CU_pSuite suite = CU_get_suite(test->suite);
        CU_add_test(suite ? suite : CU_add_suite(test->suite, NULL, NULL), test->name, test->run);
    }
}

int main(int argc, char **argv)
{
    if (CU_initialize_registry() != CUE_SUCCESS)
        return 1;
    add_matching_tests(argc > 1 ? argv[1] : "");
    CU_basic_set_mode(CU_BRM_NORMAL);
    CU_basic_run_tests();

    /* CUnit's own result stays 0 after a failure, and its clean-up zeroes these counters. */
    unsigned run = CU_get_number_of_tests_run();
    unsigned failed = CU_get_number_of_tests_failed();
    bool passed = run > 0 && CU_get_number_of_failure_records() == 0;
    CU_cleanup_registry();

    if (scratch)
        nftw(scratch, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    printf("unit: %u passed, %u failed, %u skipped\n", run - failed - skipped, failed, skipped);
    return passed ? 0 : 1;
}
