#include "agent/api/web_login.h"

#include "base/crypto.h"

#include <string.h>
#include <strings.h>

static struct digest_hex sign(const char *token, const char *text)
{
    return crypto_hex(crypto_hmac(token, strlen(token), text, strlen(text)));
}

/* Cookies ignore the port, so two services that are forwarded to localhost need two names. */
static struct short_text cookie_name(const char *token)
{
    struct short_text name;
    text_format(name.text, sizeof name.text, "gputide-%.6s", sign(token, "cookie name").text);
    return name;
}

static char *session_until(const char *token, wall_time end)
{
    AUTO_FREE char *claim = xasprintf("session until %lld", (long long)end);
    return xasprintf("%lld.%s", (long long)end, sign(token, claim).text);
}

static bool has_token(const struct web_request *request, const char *token)
{
    const char *given = request->authorization;
    if (!given || strncasecmp(given, "Bearer ", strlen("Bearer ")) != 0)
        return false;
    given += strlen("Bearer ");
    return crypto_same_secret(given + strspn(given, " "), token);
}

static bool has_session(const struct web_request *request, const char *token, wall_time now)
{
    const char *given = web_cookie(request, cookie_name(token).text);
    wall_time end = given ? strtoll(given, NULL, 10) : 0;
    if (end <= now)
        return false;
    AUTO_FREE char *expected = session_until(token, end);
    return crypto_same_secret(given, expected);
}

bool web_login_allows(const struct web_request *request, const char *token, wall_time now)
{
    return !token || has_token(request, token) || has_session(request, token, now);
}

/* Without a Path it goes to the folder of /login, which is right behind a proxy's prefix too. */
static void set_cookie(struct web_request *request, const char *token, const char *value,
                       msec lasts)
{
    request->set_cookie =
        xasprintf("%s=%s; Max-Age=%lld; HttpOnly; SameSite=Lax%s", cookie_name(token).text, value,
                  (long long)(lasts / SECOND), request->over_tls ? "; Secure" : "");
}

bool web_login_begin(struct web_request *request, const char *token, wall_time now)
{
    if (!token)
        return true;
    if (!has_token(request, token))
        return false;
    AUTO_FREE char *session = session_until(token, now + WEB_SESSION);
    set_cookie(request, token, session, WEB_SESSION);
    return true;
}

void web_login_end(struct web_request *request, const char *token)
{
    if (token)
        set_cookie(request, token, "", 0);
}
