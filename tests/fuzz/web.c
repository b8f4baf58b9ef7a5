/* What the web port reads itself: its address, and a request's credentials. */
#include "agent/api/web_login.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *token = xasprintf("%032d", 1), *text = xstrndup((const char *)data, size);
    struct web_request request = {.authorization = text};
    web_login_end(&request, token);
    char *rest = request.set_cookie;
    request.cookies = (struct text_list){.items = (char *[]){strsep(&rest, "="), text}, .count = 2};
    if (web_login_allows(&request, token, 1) && !strstr(text, token))
        abort();
    free(request.set_cookie);
    free(web_address_parse(text, NULL));
    return 0;
}
