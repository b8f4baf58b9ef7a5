#include "agent/api/page_files.h"

#include <string.h>

#define SCRIPT "text/javascript; charset=utf-8"

/* Nothing from elsewhere, nothing inline, and no string may ever become markup. */
#define CONTENT_POLICY                                                                             \
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "                    \
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "            \
    "require-trusted-types-for 'script'; trusted-types 'none'"

#define PAGE_FILES(X)                                                                              \
    X(index, html, WEB_HTML)                                                                       \
    X(icon, svg, "image/svg+xml")                                                                  \
    X(style, css, "text/css; charset=utf-8")                                                       \
    X(api, js, SCRIPT)                                                                             \
    X(chart, js, SCRIPT)                                                                           \
    X(concerns, js, SCRIPT)                                                                        \
    X(curve, js, SCRIPT)                                                                           \
    X(dom, js, SCRIPT)                                                                             \
    X(fleet, js, SCRIPT)                                                                           \
    X(format, js, SCRIPT)                                                                          \
    X(job, js, SCRIPT)                                                                             \
    X(job_table, js, SCRIPT)                                                                       \
    X(main, js, SCRIPT)                                                                            \
    X(parts, js, SCRIPT)                                                                           \
    X(steps, js, SCRIPT)                                                                           \
    X(timeline, js, SCRIPT)

/* The assembler looks for the file along the compiler's -I path. */
#define EMBED(name, extension, type)                                                               \
    __asm__(".pushsection .rodata\n"                                                               \
            "page_file_" #name ": .incbin \"agent/page/" #name "." #extension "\"\n"               \
            ".byte 0\n"                                                                            \
            ".popsection");                                                                        \
    extern const char page_file_##name[] __attribute__((visibility("hidden")));
PAGE_FILES(EMBED)

#define ROW(name, extension, type) {"/page/" #name "." #extension, type, page_file_##name},
static const struct page_file {
    const char *path, *type, *text;
} files[] = {{"/", WEB_HTML, page_file_index}, PAGE_FILES(ROW)};

bool page_files_serve(struct web_request *request)
{
    for (const struct page_file *file = files; file < files + COUNT_OF(files); file++) {
        if (text_equal(request->path, file->path)) {
            request->content_policy = CONTENT_POLICY;
            web_reply(request, 200, file->type, file->text, strlen(file->text));
            return true;
        }
    }
    return false;
}
