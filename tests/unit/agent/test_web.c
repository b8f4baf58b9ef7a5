#include "agent/api/web_login.h"
#include "agent/core/config.h"
#include "tests/unit/test.h"

#include <string.h>

#define TOKEN "0123456789abcdef"
#define NOW (1700000000 * SECOND)

TEST(web, addresses_are_read_or_refused_with_an_example)
{
    static const char *const good[][2] = {{"127.0.0.1:9842", "127.0.0.1:9842"},
                                          {"LocalHost:80", "127.0.0.1:80"},
                                          {":9842", "0.0.0.0:9842"},
                                          {"[::1]:9842", "[::1]:9842"}};
    static const char *const bad[] = {
        "9842",  "127.0.0.1", "127.0.0.1:0", "127.0.0.1:65536", "::1:9842",
        "[::1]", "host:9842", "1.2.3.999:1", "[::1]x:9842",     "http://127.0.0.1:9842"};
    struct error error;
    for (size_t i = 0; i < COUNT_OF(good); i++) {
        AUTO_FREE struct web_address *address = web_address_parse(good[i][0], &error);
        CHECK_STR(address ? address->text : NULL, good[i][1]);
    }
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        AUTO_FREE struct web_address *address = web_address_parse(bad[i], &error);
        CHECK_HAS(address ? bad[i] : error.text, "such as \"127.0.0.1:9842\"");
    }
}

static bool allows_header(const char *header)
{
    return web_login_allows(&(struct web_request){.authorization = (char *)header}, TOKEN, NOW);
}

TEST(web, only_the_whole_token_lets_a_request_in)
{
    CHECK(allows_header("Bearer " TOKEN));
    CHECK(allows_header("bearer  " TOKEN));
    CHECK(!allows_header("Bearer " TOKEN "0"));
    CHECK(!allows_header("Bearer 0123456789abcde"));
    CHECK(!allows_header("Bearer "));
    CHECK(!allows_header(TOKEN));
    CHECK(!allows_header(NULL));
    CHECK(web_login_allows(&(struct web_request){0}, NULL, NOW));
}

TEST(web, a_session_ends_in_time_and_with_its_token)
{
    struct web_request login = {.authorization = "Bearer " TOKEN, .over_tls = true};
    REQUIRE(web_login_begin(&login, TOKEN, NOW));
    AUTO_FREE char *cookie = login.set_cookie;
    CHECK_HAS(cookie, "; HttpOnly; SameSite=Lax; Secure");
    CHECK(!strstr(cookie, TOKEN));

    char *rest = cookie, *name = strsep(&rest, "="), *value = strsep(&rest, ";");
    struct web_request visit = {.cookies = {.items = (char *[]){name, value}, .count = 2}};
    CHECK(web_login_allows(&visit, TOKEN, NOW + WEB_SESSION - 1));
    CHECK(!web_login_allows(&visit, TOKEN, NOW + WEB_SESSION));
    CHECK(!web_login_allows(&visit, TOKEN "2", NOW));
    CHECK(!web_login_begin(&visit, TOKEN, NOW));
    value[0]++;
    CHECK(!web_login_allows(&visit, TOKEN, NOW));
}

TEST(web, faulty_settings_are_refused_with_the_fix)
{
    static const char *const cases[][2] = {
        {"web = { token = \"short\"; };", "openssl rand -hex 32"},
        {"web = { token = \"" TOKEN " and more\"; };", "one word"},
        {"web = { cert = \"x\"; };", "add key_file"},
        {"web = { key = \"x\"; };", "add cert_file"},
        {"web = { cert = \"x\"; key = \"x\"; };", "it must be PEM"},
        {"external_url = \"gputide.example.com\";", "starts with http://"},
        {"external_url = \"https://me:hush@example.com\";", "no query or user name"},
        {"external_url = \"https://example.com/?a=b\";", "no query or user name"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct faults faults = {0};
        CHECK(!config_load("test.conf", cases[i][0], &faults));
        CHECK_HAS(faults.lines.count == 1 ? faults.lines.items[0] : cases[i][0], cases[i][1]);
        text_list_clear(&faults.lines);
    }
}
