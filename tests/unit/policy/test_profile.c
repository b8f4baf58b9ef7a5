#include "base/random.h"
#include "policy/profile/profile.h"
#include "tests/unit/test.h"

#include <math.h>

static double amdahl(int size)
{
    return 1 / (0.9 / size + 0.1);
}

static void measure(struct profile *profile, const char *gpu_type, int size, double rate, msec span)
{
    for (msec done = 0; done < span; done += MINUTE)
        profile_add_rate(profile, gpu_type, size, rate, MINUTE);
}

TEST(profile, two_sizes_give_the_curve_and_it_is_trusted_for_one_doubling)
{
    struct profile profile = {0};
    CHECK_INT(profile_speed(&profile, "a", 4).basis, SPEED_UNKNOWN);
    CHECK_INT(profile_speed(NULL, NULL, 4).basis, SPEED_UNKNOWN);
    measure(&profile, "a", 4, amdahl(4), HOUR);
    double alone = profile_speed(&profile, "a", 16).error;
    measure(&profile, "a", 8, amdahl(8), HOUR);
    for (int size = 1; size <= 64; size++) {
        struct speed speed = profile_speed(&profile, "a", size);
        CHECK_NEAR(speed.rate, amdahl(size), 1e-9);
        CHECK_INT(speed.basis, size == 4 || size == 8  ? SPEED_MEASURED
                               : size < 2 || size > 16 ? SPEED_GUESSED
                                                       : SPEED_FITTED);
    }
    CHECK_INT(profile_largest_trusted(&profile, "a"), 16);
    CHECK(profile_speed(&profile, "a", 8).error < profile_speed(&profile, "a", 6).error);
    CHECK(profile_speed(&profile, "a", 6).error < profile_speed(&profile, "a", 16).error);
    CHECK(profile_speed(&profile, "a", 16).error < alone);
}

TEST(profile, noise_between_two_close_sizes_does_not_bend_the_curve)
{
    struct profile profile = {0};
    measure(&profile, "", 8, amdahl(8), HOUR);
    measure(&profile, "", 15, amdahl(15) * 1.03, HOUR);
    measure(&profile, "", 16, amdahl(16), HOUR);
    CHECK_NEAR(profile_speed(&profile, "", 32).rate / amdahl(32), 1, 0.06);
}

TEST(profile, no_guess_is_better_than_linear)
{
    struct profile profile = {0};
    measure(&profile, "", 1, 1, HOUR);
    measure(&profile, "", 2, 3, HOUR);
    CHECK_NEAR(profile_speed(&profile, "", 4).rate, 6, 1e-9);
}

TEST(profile, a_new_gpu_type_is_a_guess_until_it_is_measured_and_then_borrows_the_shape)
{
    struct profile profile = {0};
    measure(&profile, "slow", 2, amdahl(2), HOUR);
    measure(&profile, "slow", 4, amdahl(4), HOUR);
    CHECK_INT(profile_speed(&profile, "fast", 4).basis, SPEED_GUESSED);
    CHECK(profile_speed(&profile, "fast", 4).error > 0.5);
    measure(&profile, "fast", 4, 3 * amdahl(4), HOUR);
    CHECK_NEAR(profile_speed(&profile, "fast", 8).rate, 3 * amdahl(8), 1e-9);
    CHECK_NEAR(profile_speed(&profile, "slow", 4).rate, amdahl(4), 1e-9);
    CHECK_INT(profile.changes, 0);
}

TEST(profile, a_lasting_change_of_rate_is_noticed_and_a_passing_one_is_not)
{
    struct profile profile = {0};
    measure(&profile, "", 2, 2, HOUR);
    measure(&profile, "", 4, 4, HOUR);
    for (int i = 0; i < 5; i++) {
        measure(&profile, "", 4, 1, 10 * MINUTE);
        measure(&profile, "", 4, 4.4, HOUR);
    }
    CHECK(profile.count == 2 && !profile.changes);
    measure(&profile, "", 4, 2, 20 * MINUTE);
    CHECK(profile.count == 1 && profile.changes == 1);
    CHECK_NEAR(profile_speed(&profile, "", 4).rate, 2, 1e-9);
}

TEST(profile, runs_share_only_what_they_agree_on)
{
    static const struct {
        int size;
        double rate;
        bool by_shape;
        double at_8;    /* that the run then has as measured; else 0 */
        int shared_has; /* sizes */
    } cases[] = {
        {4, 4.1, false, 6, 2}, {4, 2, false, 0, 1},  {4, 2, true, 3, 2},
        {6, 5, false, 6, 3},   {6, 10, false, 0, 1}, {6, 5, true, 0, 2},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct profile first = {0}, next = {0}, shared = {0};
        measure(&first, "", 4, 4, HOUR);
        measure(&first, "", 8, 6, HOUR);
        profile_add_time(&first.save, MINUTE);
        profile_share(&first, &shared, 5 * MINUTE, cases[i].by_shape);
        measure(&next, "", cases[i].size, cases[i].rate, MINUTE);
        profile_share(&next, &shared, 5 * MINUTE, cases[i].by_shape);
        CHECK(next.count == 1 && shared.count == 2);
        CHECK(next.save.mean == MINUTE && !next.save.longest);

        measure(&next, "", cases[i].size, cases[i].rate, 5 * MINUTE);
        profile_share(&next, &shared, 5 * MINUTE, cases[i].by_shape);
        const struct profile_point *point = profile_find(&next, "", 8);
        CHECK_NEAR(point ? point->rate : 0, cases[i].at_8, 1e-9);
        CHECK_INT(shared.count, cases[i].shared_has);
    }
}

TEST(profile, a_damaged_record_gives_only_sound_points)
{
    AUTO_JSON *stored = json_loads(
        "{\"rates\": [{\"size\": 2, \"rate\": 3}, {\"size\": 2, \"rate\": 9}, {\"size\": 4},"
        " {\"rate\": 1}, {\"size\": 8, \"rate\": -1}], \"restart\": \"soon\"}",
        0, NULL);
    struct profile profile;
    profile_from_json(&profile, stored);
    CHECK_INT(profile.count, 1);
    CHECK_NEAR(profile_speed(&profile, "", 2).rate, 3, 0);
}

TEST(profile, any_readings_give_finite_speeds_that_outlast_the_journal)
{
    static const char *const types[] = {
        "", "a", "a-name-that-is-far-longer-than-any-instance-type-of-any-cloud"};
    struct random random = {15};
    for (int round = 0; round < 100; round++) {
        struct profile profile = {0}, read;
        for (int i = 0; i <= round; i++)
            profile_add_rate(&profile, types[random_between(&random, 0, 2)],
                             1 + (int)random_between(&random, 0, 39),
                             pow(10, (double)random_between(&random, 0, 12) - 6),
                             random_between(&random, 1, HOUR));
        AUTO_JSON *stored = profile_to_json(&profile);
        profile_from_json(&read, stored);
        for (int size = 1; size < 100; size += 1 + size / 4) {
            const char *type = types[random_between(&random, 0, 2)];
            struct speed speed = profile_speed(&profile, type, size);
            REQUIRE(isnormal(speed.rate) && speed.rate > 0 && isfinite(speed.error));
            CHECK_NEAR(profile_speed(&read, type, size).rate / speed.rate, 1, 1e-6);
        }
    }
}
