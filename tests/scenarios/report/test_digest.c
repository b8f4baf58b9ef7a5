#include "tests/scenarios/report/reading.h"
#include "tests/scenarios/rig/receiver.h"
#include "tests/unit/test.h"

#include <string.h>

#define DIGEST "event info digest: \n"

/* A receiver that wants nothing else, and only about the policy "p". */
static char *config_of(const struct test_receiver *receiver, const char *mode)
{
    return xasprintf("%.*s digest = 'weekly'; min_severity = 'critical'; policies = ['p']; }); %s"
                     "policies = ({ name = 'q'; selector = 'team=other'; },"
                     "{ name = 'p'; selector = 'team=ml'; min = 1; rules = ("
                     "{ name = 'idle'; when = 'gpu.util < 20'; scale = 'min'; }); });",
                     (int)(strlen(receiver->config) - strlen("});")), receiver->config, mode);
}

static void open_on_sunday_night(struct rig *rig)
{
    rig_open_at(rig, 6, RIG_MONDAY - 2 * HOUR);
    sim_add_job(rig->sim, "bert", "team=ml", 4)->util = 1;
    sim_add_job(rig->sim, "theirs", "team=other", 2);
}

TEST(digest, last_week_is_sent_once_also_if_the_service_was_stopped_then)
{
    RIG rig;
    open_on_sunday_night(&rig);
    RECEIVER receiver;
    REQUIRE(receiver_open(&receiver, &rig));
    AUTO_FREE char *config = config_of(&receiver, "mode = 'dry-run';");
    REQUIRE(host_start(&rig.host, config));
    CHECK_STR(receiver_play(&receiver, 10 * SECOND), "");
    rig_play(&rig, 90 * MINUTE - 10 * SECOND);
    host_stop(&rig.host);
    rig_play(&rig, DAY);
    REQUIRE(host_start(&rig.host, config));
    CHECK_STR(receiver_play(&receiver, 10 * SECOND), DIGEST);

    CHECK_STR(json_text_at(receiver.last, "subject"), "the week of 2027-02-22");
    CHECK_HAS(json_text_at(receiver.last, "cause"),
              "workers cost 3.00 USD. Enforced, the policies");
    const json_t *total = json_array_get(json_at(receiver.last, "details.totals"), 0);
    CHECK_FIGURE(total, "modelled_dry_run_saving", 3 * 0.5 * 79 / 60, 0.05);
    AUTO_FREE char *lines = json_to_text(json_at(receiver.last, "details.lines"));
    CHECK_HAS(lines, "- Job/ml/bert: paid 3.00, would have saved");
    CHECK(!strstr(lines, "theirs"));

    REQUIRE(host_start(&rig.host, config));
    CHECK_STR(receiver_play(&receiver, 6 * MINUTE), "");
    host_stop(&rig.host);
    rig_play(&rig, 7 * DAY);
    REQUIRE(host_start(&rig.host, config));
    CHECK_STR(receiver_play(&receiver, 10 * SECOND), DIGEST);
    CHECK_STR(json_text_at(receiver.last, "subject"), "the week of 2027-03-01");
}

TEST(digest, only_one_of_two_hosts_sends_it)
{
    for (int leader_sends = 0; leader_sends < 2; leader_sends++) {
        RIG rig;
        open_on_sunday_night(&rig);
        RECEIVER receiver;
        REQUIRE(receiver_open(&receiver, &rig));
        AUTO_FREE char *config = config_of(&receiver, "mode = 'enforce'; lease = {};");
        REQUIRE(host_start(&rig.host, config));
        rig_play(&rig, MINUTE);
        REQUIRE(host_start(&rig.standby, config));
        rig_play(&rig, 2 * HOUR);
        if (leader_sends)
            CHECK_STR(receiver_play(&receiver, 15 * MINUTE), DIGEST);
        host_kill(&rig.host);
        CHECK_STR(receiver_play(&receiver, 15 * MINUTE), leader_sends ? "" : DIGEST);
        CHECK(host_acts(&rig.standby));
    }
}
