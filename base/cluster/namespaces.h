/* Lists of namespaces in the configuration. */
#pragma once

#include "base/setting.h"

enum {
    MOST_NAMESPACES = 50
};

/* `names` is the key `namespaces` of `group`. */
void namespaces_check(const void *group, const struct text_list *names, struct faults *faults);
