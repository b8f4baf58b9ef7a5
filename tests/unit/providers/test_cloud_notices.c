#include "base/io/file.h"
#include "base/json.h"
#include "providers/aws/events.h"
#include "providers/notices/vm.h"
#include "tests/unit/test.h"

#define NOON ((msec)1785585600000) /* 2026-08-01T12:00:00Z */
#define EVENT(type, detail)                                                                        \
    "{'detail-type':'" type "','time':'2026-08-01T12:00:00Z','detail':{" detail "}}"
#define WARNING(action)                                                                            \
    EVENT("EC2 Spot Instance Interruption Warning",                                                \
          "'instance-id':'i-1','instance-action':'" action "'")
#define STATE(state)                                                                               \
    EVENT("EC2 Instance State-change Notification", "'instance-id':'i-1','state':'" state "'")
#define HEALTH(rest)                                                                               \
    EVENT("AWS Health Event", "'service':'EC2','eventTypeCategory':'scheduledChange',"             \
                              "'affectedEntities':[{'entityValue':'i-1'},{'entityValue':'i-2'}]"   \
                              "," rest)

static char *requoted(const char *quoted)
{
    return test_requote(xstrdup(quoted));
}

static void write_down(void *context, const struct notice *notice)
{
    buf_printf(context, "%s %s", notice->machine, notice_class_names[notice->class]);
    if (notice->deadline)
        buf_printf(context, " in %s", duration_format(notice->deadline - NOON).text);
    buf_add_text(context, ";");
}

static void check_event(const char *body, const char *wanted)
{
    AUTO_BUF heard = BUF(KIB);
    struct error error;
    if (aws_event_read(body, write_down, &heard, &error))
        CHECK_STR(buf_text(&heard), wanted);
    else
        CHECK(*wanted == '!' && CHECK_HAS(error.text, wanted + 1));
}

TEST(cloud_notices, eventbridge_events_are_read_bare_and_inside_sns)
{
    static const char *const cases[][2] = {
        {WARNING("terminate"), "i-1 reclaim in 2m;"},
        {WARNING("hibernate"), "i-1 reclaim in 0s;"},
        {EVENT("EC2 Capacity Reservation Instance Interruption Warning", "'instance-id':'i-1'"),
         "i-1 reclaim in 2m;"},
        {EVENT("EC2 Instance Rebalance Recommendation", "'instance-id':'i-1'"), "i-1 risk;"},
        {STATE("shutting-down"), "i-1 gone;"},
        {STATE("running"), "i-1 ignore;"},
        {STATE("pending"), ""},
        {HEALTH("'startTime':'Sun, 02 Aug 2026 12:00:00 GMT'"),
         "i-1 removal in 1d;i-2 removal in 1d;"},
        {HEALTH("'statusCode':'closed'"), "i-1 ignore;i-2 ignore;"},
        {HEALTH("'startTime':'soon'"), "!startTime"},
        {"{'LifecycleTransition':'autoscaling:EC2_INSTANCE_TERMINATING','EC2InstanceId':'i-1'}",
         "i-1 drain;"},
        {"{'Event':'autoscaling:TEST_NOTIFICATION'}", ""},
        {EVENT("EBS Volume Notification", ""), ""},
        {EVENT("EC2 Spot Instance Interruption Warning", "'instance-id':7"), "!instance-id"},
        {"[]", "!no EventBridge event"},
        {"{'detail", "!"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_FREE char *body = requoted(cases[i][0]);
        AUTO_JSON *envelope = json_pack("{ss ss}", "Type", "Notification", "Message", body);
        AUTO_FREE char *wrapped = json_to_text(envelope);
        check_event(body, cases[i][1]);
        check_event(wrapped, cases[i][1]);
    }
}

TEST(cloud_notices, published_aws_events_are_read)
{
    static const char *const cases[][2] = {
        {"samples/aws-events/asg-terminate-lifecycle.json", "i-1234567890abcdef0 drain;"},
        {"samples/aws-events/asg-launch-lifecycle.json", ""},
        {"samples/aws-events/health-issue.json", ""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *path = test_data_path(cases[i][0]);
        AUTO_BUF body = BUF(MIB);
        if (path && CHECK(file_read(path, &body, NULL)))
            check_event(buf_text(&body), cases[i][1]);
    }
}

TEST(cloud_notices, an_azure_vm_heeds_its_own_events_only)
{
    const char *path = test_data_path("samples/azure/scheduled-events-reboot.json");
    AUTO_BUF body = BUF(MIB);
    if (!path || !CHECK(file_read(path, &body, NULL)))
        return;
    struct vm_reading ours = {.name = "aks-spotcpu2d2as-24469130-vmss_1"};
    struct vm_reading neighbour = {.name = "aks-spotcpu2d2as-24469130-vmss_11"};
    CHECK(azure_vm.probes[1].read(&ours, buf_text(&body), NULL));
    CHECK(azure_vm.probes[1].read(&neighbour, buf_text(&body), NULL));
    CHECK_INT(ours.gravest.class, NOTICE_REMOVAL);
    CHECK_STR(time_format(ours.gravest.deadline).text, "2016-09-19T18:29:47Z");
    CHECK_INT(neighbour.gravest.class, NOTICE_NONE);
}

TEST(cloud_notices, distant_maintenance_hides_no_hint)
{
    AUTO_FREE char *events = requoted(
        "[{'Code':'system-reboot','State':'canceled','NotBefore':'1 Aug 2026 12:01:00 GMT'"
        "},{'Code':'instance-stop','State':'active','NotBefore':'9 Aug 2026 12:00:00 GMT'}]");
    struct vm_reading reading = {.now = NOON};
    CHECK(aws_vm.probes[2].read(&reading, events, NULL));
    CHECK_INT(reading.gravest.deadline, NOON + 8 * DAY);
    CHECK(aws_vm.probes[1].read(&reading, "{\"noticeTime\":\"2026-08-01T12:00:00Z\"}", NULL));
    CHECK_INT(reading.gravest.class, NOTICE_RISK);
}

TEST(cloud_notices, a_web_page_is_no_notice_in_any_cloud)
{
    const struct vm_cloud *const clouds[] = {&aws_vm, &gcp_vm, &azure_vm, &alibaba_vm};
    for (size_t i = 0; i < COUNT_OF(clouds); i++)
        for (const struct vm_probe *probe = clouds[i]->probes; probe->path; probe++) {
            struct vm_reading reading = {0};
            CHECK(!probe->read(&reading, "<html>Sign in</html>", NULL));
            CHECK(!probe->read(&reading, "", NULL));
            CHECK_INT(reading.gravest.class, NOTICE_NONE);
        }
}
