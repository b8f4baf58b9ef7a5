#include "policy/model/model.h"
#include "tests/unit/policy/trial.h"
#include "tests/unit/test.h"

TEST(model, its_rate_follows_the_curve_once_two_sizes_are_measured)
{
    TRIAL(trial, "", 8);
    trial_set(&trial, FACT_JOB_RATE, 120);
    trial_set(&trial, FACT_JOB_ETA, 1000);
    struct profile profile = {0};
    struct holdings holdings = {0};
    const struct real_job real = {.situation = &trial.situation,
                                  .facts = &trial.facts,
                                  .holdings = &holdings,
                                  .initial = 8,
                                  .curve.profile = &profile};
    struct model model;
    struct model_turn turn;
    model_start(&model, &trial.situation, &trial.state);
    model.sizes[0] = 4;
    profile_add_rate(&profile, "", 8, 120, HOUR);
    model_follow(&model, trial.policy, &real, trial.now, &turn);
    CHECK_NEAR(turn.facts.of[FACT_JOB_RATE].value, 60, 1e-6);

    profile_add_rate(&profile, "", 4, 100, HOUR);
    model_follow(&model, trial.policy, &real, trial.now, &turn);
    CHECK_NEAR(turn.facts.of[FACT_JOB_RATE].value, 100, 1e-6);
    CHECK_NEAR(turn.facts.of[FACT_JOB_ETA].value, 1200, 1e-6);
}
