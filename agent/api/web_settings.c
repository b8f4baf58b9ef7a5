#include "agent/api/web_settings.h"

#include <gnutls/gnutls.h>
#include <gnutls/x509.h>
#include <string.h>

#define EXPIRY_WARNING (7 * DAY)

enum {
    SHORTEST_TOKEN = 16,
    LONGEST_TOKEN = 1024,
};

static void check_token(const struct web_security *web, struct faults *faults)
{
    size_t size = 0;
    while (web->token[size] > ' ' && web->token[size] <= '~')
        size++;
    if (web->token[size] || size < SHORTEST_TOKEN || size > LONGEST_TOKEN)
        setting_fault(faults, web, "token",
                      "the token must be one word of %d to %d ASCII characters; make one with "
                      "`openssl rand -hex 32`",
                      SHORTEST_TOKEN, LONGEST_TOKEN);
}

static gnutls_datum_t datum_of(const char *text)
{
    return (gnutls_datum_t){(unsigned char *)text, (unsigned)strlen(text)};
}

/* Of the first certificate; 0 if there is none. */
static wall_time expiry_of(const char *pem)
{
    gnutls_datum_t text = datum_of(pem);
    gnutls_x509_crt_t cert;
    if (gnutls_x509_crt_init(&cert) < 0)
        return 0;
    time_t expiry = gnutls_x509_crt_import(cert, &text, GNUTLS_X509_FMT_PEM) < 0
                        ? 0
                        : gnutls_x509_crt_get_expiration_time(cert);
    gnutls_x509_crt_deinit(cert);
    return expiry * SECOND;
}

/* As the server will load them, so that a reload refuses a bad pair and keeps the good one. */
static void check_pair(const struct web_security *web, struct faults *faults)
{
    gnutls_datum_t cert = datum_of(web->cert), key = datum_of(web->key);
    gnutls_certificate_credentials_t credentials;
    if (!expiry_of(web->cert)) {
        setting_fault(faults, web, "cert",
                      "the certificate cannot be read; it must be PEM, which starts with "
                      "-----BEGIN CERTIFICATE-----");
        return;
    }
    if (gnutls_certificate_allocate_credentials(&credentials) < 0)
        return;
    int code = gnutls_certificate_set_x509_key_mem(credentials, &cert, &key, GNUTLS_X509_FMT_PEM);
    gnutls_certificate_free_credentials(credentials);
    if (code == GNUTLS_E_CERTIFICATE_KEY_MISMATCH)
        setting_fault(faults, web, "key",
                      "the key is not that of the certificate; renew both, and put the server's "
                      "certificate before the rest of its chain");
    else if (code < 0)
        setting_fault(faults, web, "key",
                      "the key or the chain cannot be read; both must be PEM, with no passphrase "
                      "(%s)",
                      gnutls_strerror(code));
}

static void check_security(void *values, struct faults *faults)
{
    const struct web_security *web = values;
    bool has_cert = setting_origin(web, "cert"), has_key = setting_origin(web, "key");
    if (web->token)
        check_token(web, faults);
    if (has_cert != has_key)
        setting_fault(faults, web, has_cert ? "cert" : "key",
                      "TLS needs a certificate and its key; add %s_file = \"PATH\";",
                      has_cert ? "key" : "cert");
    if (web->cert && web->key)
        check_pair(web, faults);
}

static const struct section security_section = {
    .name = "web",
    .size = sizeof(struct web_security),
    .check = check_security,
    .settings =
        (const struct setting[]){
            {SETTING(struct web_security, token, SECRET)},
            {SETTING(struct web_security, cert, SECRET)},
            {SETTING(struct web_security, key, SECRET)},
            {0},
        },
};

static void *parse_address(const char *text, struct error *error)
{
    return web_address_parse(text, error);
}

const struct section web_section = {
    .name = "listen",
    .size = sizeof(struct web_settings),
    .settings =
        (const struct setting[]){
            {SETTING(struct web_settings, listen, PARSED), .parse = parse_address, .release = free},
            {SETTING(struct web_settings, web, GROUP), .section = &security_section,
             .fallback = ""},
            {0},
        },
};

const struct web_settings *web_settings_in(const struct config *config)
{
    return config_values(config, &web_section);
}

void web_settings_diagnose(const struct config *config, wall_time now, struct doctor *doctor)
{
    const struct web_settings *settings = web_settings_in(config);
    const struct web_security *web = settings->web;
    if (!settings->listen) {
        if (web->token || web->cert || config->settings->external_url)
            doctor_find(doctor, VERDICT_WARNING, "page",
                        "`web` or `external_url` is set, but no port is open; set `listen`");
        return;
    }
    wall_time expiry = web->cert ? expiry_of(web->cert) : 0;
    if (expiry && expiry < now + EXPIRY_WARNING)
        doctor_find(doctor, expiry < now ? VERDICT_PROBLEM : VERDICT_WARNING, "page",
                    "its certificate is valid until %s; renew it, then run `gputide reload`",
                    time_format(expiry).text);
    if (web_address_is_loopback(settings->listen))
        return;
    if (!web->token)
        doctor_find(doctor, VERDICT_WARNING, "page",
                    "whoever can reach %s sees every job's name and cost; set web.token_file",
                    settings->listen->text);
    else if (!web->cert)
        doctor_find(doctor, VERDICT_WARNING, "page",
                    "the token reaches %s unencrypted; set web.cert_file and web.key_file",
                    settings->listen->text);
}
