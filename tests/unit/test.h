/* Unit tests on CUnit. TEST(suite, name) registers itself; the checks print both values. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define TEST(suite, name)                                                                          \
    static void suite##_##name(void);                                                              \
    __attribute__((constructor)) static void register_##suite##_##name(void)                       \
    {                                                                                              \
        test_register(#suite, #name, suite##_##name);                                              \
    }                                                                                              \
    static void suite##_##name(void)

#define CHECK(condition) test_check((condition), #condition, __FILE__, __LINE__)
#define CHECK_INT(got, want) test_check_int((got), (want), #got, __FILE__, __LINE__)
#define CHECK_NEAR(got, want, slack)                                                               \
    test_check_near((got), (want), (slack), #got, __FILE__, __LINE__)
#define CHECK_STR(got, want) test_check_text((got), (want), true, #got, __FILE__, __LINE__)
#define CHECK_HAS(got, part) test_check_text((got), (part), false, #got, __FILE__, __LINE__)

/* Like CHECK, but leaves the test when it fails. */
#define REQUIRE(condition)                                                                         \
    do {                                                                                           \
        bool held_ = (condition);                                                                  \
        test_check(held_, #condition, __FILE__, __LINE__);                                         \
        if (!held_)                                                                                \
            return;                                                                                \
    } while (0)

void test_register(const char *suite, const char *name, void (*run)(void));
bool test_check(bool held, const char *text, const char *file, int line);
bool test_check_int(int64_t got, int64_t want, const char *text, const char *file, int line);
bool test_check_near(double got, double want, double slack, const char *text, const char *file,
                     int line);
bool test_check_text(const char *got, const char *want, bool whole, const char *text,
                     const char *file, int line);

/* Turns single quotes into double ones, so that JSON and configurations need no backslashes. */
static inline char *test_requote(char *text)
{
    for (char *at = text; *at; at++)
        if (*at == '\'')
            *at = '"';
    return text;
}

/* The paths below stay valid until the run ends. */

/* A file under GPUTIDE_TEST_DATA. Without that folder: NULL, and the test counts as skipped. */
const char *test_data_path(const char *relative);
/* A file of the source tree. */
const char *test_source_path(const char *relative);
/* A name in a scratch folder that is removed when the run ends. */
const char *test_scratch_path(const char *name);
const char *test_write_file(const char *name, const char *text);
