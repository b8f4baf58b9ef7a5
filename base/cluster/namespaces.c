#include "base/cluster/namespaces.h"

#include <string.h>

void namespaces_check(const void *group, const struct text_list *names, struct faults *faults)
{
    if (setting_is_given(group, "namespaces") && !names->count)
        setting_fault(faults, group, "namespaces",
                      "namespaces is empty; name some, or leave it out for all of them");
    VEC_FOREACH (name, names) {
        size_t size = strspn(*name, "abcdefghijklmnopqrstuvwxyz0123456789-");
        if (!size || size > 63 || (*name)[size] || **name == '-' || (*name)[size - 1] == '-')
            setting_fault(faults, group, "namespaces",
                          "\"%s\" in namespaces is not a namespace; give each its own string of "
                          "lower-case letters, digits and '-'",
                          *name);
    }
}
