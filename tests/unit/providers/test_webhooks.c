#include "agent/alerts/record.h"
#include "agent/alerts/settings.h"
#include "tests/unit/test.h"

#include <string.h>

#define NOW ((msec)1700000000000)
#define KEY "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"
#define AUTO_SENT CLEANUP(sent_clear) struct sent

struct sent {
    struct conf *conf;
    struct faults faults;
    const struct receiver *receiver;
    struct webhook_message message;
    json_t *body;
};

static void sent_clear(struct sent *sent)
{
    conf_free(sent->conf);
    text_list_clear(&sent->faults.lines);
    webhook_message_clear(&sent->message);
    json_decref(sent->body);
}

static struct sent receiver_with(const char *keys)
{
    struct sent sent = {0};
    AUTO_FREE char *text = xasprintf("alerts = ( { name = \"ops\"; %s%s } );", keys,
                                     strstr(keys, "url") ? "" : "url = \"http://127.0.0.1:1/h\";");
    sent.conf = conf_read_text("test.conf", text, (const struct section *[]){&alert_section, NULL},
                               &sent.faults);
    const struct alert_settings *settings = conf_values(sent.conf, &alert_section);
    sent.receiver = settings->alerts.items[0];
    return sent;
}

static struct sent compose(const char *keys, json_t *record, size_t copies)
{
    struct sent sent = receiver_with(keys);
    CHECK_STR(sent.faults.lines.count ? sent.faults.lines.items[0] : NULL, NULL);
    AUTO_JSON *alerts = json_array();
    while (copies--)
        json_array_append(alerts, record);
    webhook_compose(sent.receiver, alerts, NOW, &sent.message);
    sent.body = json_parse(sent.message.body, strlen(sent.message.body), NULL);
    CHECK(sent.body != NULL);
    return sent;
}

/* Every text that a user can influence is `text`. */
static json_t *record_of(const char *text)
{
    struct alert alert = {"key",         REASON_RECLAIM, SEVERITY_CRITICAL, .subject = text,
                          .cause = text, .action = text, .next = text};
    return alert_record_new(&alert, false, NOW - MINUTE);
}

static struct error verdict(const char *keys, int status, const char *body)
{
    AUTO_SENT sent = receiver_with(keys);
    struct error failure, error = {0};
    error_set(&failure, http_status_class(status), "HTTP %d", status);
    struct http_reply reply = {.status = status, .body = body, .size = strlen(body)};
    bool accepted =
        webhook_accepted(sent.receiver, &reply, status / 100 == 2 ? NULL : &failure, &error);
    CHECK(accepted == !*error.text);
    return error;
}

TEST(webhooks, a_digest_is_lines_of_text_that_fit_each_chat)
{
    static const char *const formats[] = {"slack", "teams", "dingtalk"};
    AUTO_JSON *details = json_pack("{s[ss]}", "lines", "They cost 5.", "- <!here> @all: paid 5");
    for (int i = 0; i < 12; i++)
        json_array_append_new(json_at(details, "lines"), json_sprintf("%0400d", i));
    struct alert alert = {.reason = REASON_DIGEST, .next = "gputide report", .extra = details};
    AUTO_JSON *record = alert_record_new(&alert, false, NOW);
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        AUTO_FREE char *keys = xasprintf("format = \"%s\"; digest = \"weekly\";", formats[i]);
        AUTO_SENT sent = compose(keys, record, 1);
        CHECK_HAS(sent.message.body, i == 1 ? "\"They cost 5.\"" : "\\nThey cost 5.\\n- ");
        CHECK_HAS(sent.message.body, "In full: gputide report");
        CHECK(!strstr(sent.message.body, "@all") && !strstr(sent.message.body, "Cause"));
        CHECK(strlen(sent.message.body) <= webhook_format_of(sent.receiver)->most_bytes);
    }
    AUTO_SENT pager = receiver_with("format = \"pagerduty\"; digest = \"weekly\";");
    CHECK(pager.faults.lines.count > 0);
}

TEST(webhooks, json_is_signed_as_in_the_standards_own_example)
{
    AUTO_SENT sent = receiver_with("secret = \"" KEY "\";");
    AUTO_JSON *alerts = json_pack("[{ss}]", "id", "msg_p5jXN8AQM9LWM0D4loKWxJek");
    sent.message.body = xstrdup("{\"test\": 2432232314}");
    webhook_format_of(sent.receiver)->address(sent.receiver, alerts, 1614265330999, &sent.message);
    REQUIRE(sent.message.headers.count == 3);
    CHECK_STR(sent.message.headers.items[1], "webhook-timestamp: 1614265330");
    CHECK_STR(sent.message.headers.items[2],
              "webhook-signature: v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=");
}

TEST(webhooks, json_has_no_signature_one_or_two)
{
    AUTO_JSON *record = record_of("x");
    AUTO_SENT plain = compose("", record, 3);
    AUTO_SENT both = compose("secret = \"" KEY "\"; old_secret = \"any text\";", record, 1);
    CHECK_INT(plain.message.count, 1);
    CHECK_INT(plain.message.headers.count, 3);
    CHECK_STR(json_text_at(plain.body, "type"), "alert.firing");
    CHECK_STR(json_text_at(plain.body, "data.reason"), "reclaim");
    REQUIRE(both.message.headers.count == 4);
    CHECK_HAS(both.message.headers.items[3], "= v1,");
}

TEST(webhooks, a_cut_off_key_is_refused_without_being_shown)
{
    AUTO_SENT sent = receiver_with("secret = \"whsec_MfKQ9r8G\";");
    REQUIRE(sent.faults.lines.count == 1);
    CHECK_HAS(sent.faults.lines.items[0], "24 to 64 bytes");
    CHECK(!strstr(sent.faults.lines.items[0], "MfKQ"));
}

TEST(webhooks, a_name_cannot_mention_anybody_or_carry_markup)
{
    AUTO_JSON *record = record_of("<!channel> @all <at>Al</at> [a](http://b) {{DATE(x)}}\n# c &");
    AUTO_SENT slack = compose("format = \"slack\";", record, 1);
    const char *text = json_text_at(slack.body, "text");
    CHECK(!strpbrk(text, "<>") && !strstr(text, "@all") && !strstr(text, "\n#"));
    CHECK_HAS(text, "&lt;!channel&gt;");
    CHECK(json_is_false(json_object_get(slack.body, "mrkdwn")));

    AUTO_SENT teams = compose("format = \"teams\";", record, 1);
    text = teams.message.body;
    CHECK(!strstr(text, "<at>") && !strstr(text, "{{") && !strstr(text, "\"TextBlock\""));
    CHECK_HAS(text, "\"TextRun\"");

    AUTO_SENT dingtalk = compose("format = \"dingtalk\";", record, 1);
    CHECK_STR(json_text_at(dingtalk.body, "msgtype"), "text");
    CHECK(!json_at(dingtalk.body, "at") && !strstr(dingtalk.message.body, "@all"));
}

TEST(webhooks, no_text_takes_a_message_past_its_receivers_limit)
{
    static const char *const fillers[] = {"&", "\"", "@", "<", "\u4e2d", "\xff", "a"};
    for (size_t i = 0; i < COUNT_OF(fillers); i++) {
        AUTO_BUF text = BUF(6000);
        while (buf_add_text(&text, fillers[i]))
            continue;
        AUTO_JSON *record = record_of(buf_text(&text));
        AUTO_FREE char *page = xasprintf("https://example.com/%0679d", 0);
        alert_record_link(record, i % 2 ? NULL : page);
        AUTO_SENT slack = compose("format = \"slack\";", record, 99);
        AUTO_SENT teams = compose("format = \"teams\";", record, 99);
        AUTO_SENT dingtalk = compose("format = \"dingtalk\";", record, 99);
        AUTO_SENT pager = compose("format = \"pagerduty\"; routing_key = \"k\";", record, 99);
        AUTO_SENT plain = compose("", record, 99);
        CHECK(json_string_length(json_at(slack.body, "text")) <= 4000);
        CHECK_HAS(json_text_at(slack.body, "text"), "\nNext: ");
        CHECK(2 * strlen(teams.message.body) <= 28 * KIB);
        CHECK(strlen(dingtalk.message.body) <= 20000);
        CHECK(json_string_length(json_at(pager.body, "payload.summary")) <= 1024);
        CHECK(strlen(plain.message.body) <= 20000);
    }
}

TEST(webhooks, chat_messages_hold_several_alerts_and_mark_a_dry_run)
{
    struct alert alert = {NULL,
                          REASON_RULE,
                          SEVERITY_INFO,
                          .subject = "bert",
                          .cause = "it is idle",
                          .action = "4 to 2"};
    AUTO_JSON *record = alert_record_new(&alert, true, NOW);
    AUTO_SENT sent = compose("format = \"slack\"; site = \"west\";", record, 2);
#define ONE                                                                                        \
    "[dry run] [info] rule: bert\nCause: it is idle\nAction: 4 to 2\nNext: gputide status\n"       \
    "Time: 2023-11-14T22:13:20Z"
    CHECK_STR(json_text_at(sent.body, "text"), "gputide on west: 2 alerts\n" ONE "\n\n" ONE);
}

TEST(webhooks, every_format_links_to_the_jobs_page)
{
#define LINK "https://example.com/tide/?job=Job/ml/a%26%3Cb%3E"
    AUTO_JSON *record = record_of("x");
    alert_record_link(record, "https://example.com/tide/");
    CHECK_STR(json_text_at(record, "url"), "https://example.com/tide/");
    json_set_text(record, "job", "Job/ml/a&<b>");
    alert_record_link(record, "https://example.com/tide");

    static const char *const formats[][2] = {
        {"", "\"url\":\"" LINK "\""},
        {"format = \"slack\";", "\\nPage: " LINK "\""},
        {"format = \"dingtalk\";", "\\nPage: " LINK "\""},
        {"format = \"teams\";", "\"Action.OpenUrl\",\"url\":\"" LINK "\""},
        {"format = \"pagerduty\"; routing_key = \"k\";", "\"links\":[{\"href\":\"" LINK "\""},
        {"format = \"alertmanager\";", "\"generatorURL\":\"" LINK "\""},
    };
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        AUTO_SENT sent = compose(formats[i][0], record, 1);
        CHECK_HAS(sent.message.body, formats[i][1]);
    }
}

TEST(webhooks, dingtalk_signs_the_url_and_reads_failures_from_the_body)
{
    AUTO_JSON *record = record_of("x");
    AUTO_SENT sent =
        compose("format = \"dingtalk\"; url = \"http://127.0.0.1:1/send?access_token=t\"; "
                "secret = \"SECexample\";",
                record, 1);
    CHECK_HAS(buf_text(&sent.message.url), "?access_token=t&timestamp=1700000000000&sign="
                                           "uroalHrWHORz59talE1o26b8HuX2kOp8WlAN91F9Pj0%3D");
    const char *format = "format = \"dingtalk\";";
    CHECK_STR(verdict(format, 200, "{\"errcode\":0}").text, "");
    CHECK_INT(verdict(format, 200, "{\"errcode\":130101}").retry_after, 10 * MINUTE);
    CHECK_INT(verdict(format, 200, "{\"errcode\":660026}").class, ERROR_THROTTLED);
    CHECK_INT(verdict(format, 200, "{\"errcode\":310000}").class, ERROR_DENIED);
    CHECK_INT(verdict(format, 200, "{\"errcode\":430101}").class, ERROR_INVALID);
    CHECK_HAS(verdict(format, 200, "<html>").text, "no errcode");
    CHECK(!strstr(verdict(format, 200, "{\"errcode\":1,\"errmsg\":\"hush\"}").text, "hush"));
}

TEST(webhooks, only_a_refusal_of_the_message_itself_counts_against_an_alert)
{
    CHECK_INT(verdict("", 400, "").class, ERROR_INVALID);
    CHECK_INT(verdict("", 413, "").class, ERROR_INVALID);
    for (const int *status = (const int[]){302, 401, 404, 405, 410, 429, 503, 0}; *status; status++)
        CHECK(verdict("", *status, "").class != ERROR_INVALID);
    CHECK_INT(verdict("format = \"pagerduty\"; routing_key = \"k\";", 400, "").class, ERROR_DENIED);
    CHECK_HAS(verdict("format = \"slack\";", 404, "no_service").text, "(no_service)");
    CHECK(!strstr(verdict("format = \"slack\";", 404, "no page /T0/hush").text, "hush"));
}

TEST(webhooks, pagerduty_resolves_under_the_key_that_it_triggered)
{
    const char *keys = "format = \"pagerduty\"; routing_key = \"k\";";
    AUTO_JSON *record = record_of("x");
    AUTO_JSON *resolution = alert_record_resolution(record, "over", NOW);
    AUTO_SENT trigger = compose(keys, record, 1);
    AUTO_SENT resolve = compose(keys, resolution, 1);
    AUTO_SENT elsewhere =
        compose("format = \"pagerduty\"; routing_key = \"k\"; site = \"east\";", record, 1);
    const char *key = json_text_at(trigger.body, "dedup_key");
    CHECK_STR(json_text_at(trigger.body, "event_action"), "trigger");
    CHECK_STR(json_text_at(trigger.body, "payload.severity"), "critical");
    CHECK_STR(json_text_at(resolve.body, "event_action"), "resolve");
    CHECK_STR(json_text_at(resolve.body, "dedup_key"), key);
    CHECK(!text_equal(json_text_at(elsewhere.body, "dedup_key"), key));
}

TEST(webhooks, alertmanager_gets_the_same_labels_and_never_an_end_before_the_start)
{
    AUTO_JSON *record = record_of("x");
    AUTO_JSON *resolution = alert_record_resolution(record, "over", NOW - HOUR);
    AUTO_SENT firing =
        compose("format = \"alertmanager\"; url = \"http://127.0.0.1:1/am/\";", record, 1);
    AUTO_SENT ended = compose("format = \"alertmanager\"; token = \"t\"; "
                              "url = \"http://127.0.0.1:1/api/v2/alerts?a=b\";",
                              resolution, 1);
    json_t *first = json_array_get(firing.body, 0), *last = json_array_get(ended.body, 0);
    CHECK_STR(buf_text(&firing.message.url), "http://127.0.0.1:1/am/api/v2/alerts");
    CHECK_STR(buf_text(&ended.message.url), "http://127.0.0.1:1/api/v2/alerts?a=b");
    CHECK(text_list_has(&ended.message.headers, "Authorization: Bearer t"));
    CHECK(json_equal(json_at(first, "labels"), json_at(last, "labels")));
    CHECK(json_time_at(first, "endsAt") > NOW);
    CHECK_INT(json_time_at(last, "endsAt"), NOW - HOUR);
    CHECK_INT(json_time_at(last, "startsAt"), NOW - HOUR);
}

TEST(webhooks, a_detail_that_is_too_large_is_left_out_alone)
{
    AUTO_FREE char *large = xasprintf("%20000s", "");
    AUTO_JSON *extra = json_pack("{ss si}", "workers", large, "to", 2);
    AUTO_JSON *record = alert_record_new(&(struct alert){.extra = extra}, false, NOW);
    AUTO_FREE char *details = json_to_text(json_at(record, "details"));
    CHECK_STR(details, "{\"to\":2}");
}
