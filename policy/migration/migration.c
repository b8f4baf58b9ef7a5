#include "policy/migration/migration.h"

msec migration_save_time(const struct policy *policy, const struct situation *situation)
{
    if (situation->save_time)
        return situation->save_time;
    return policy->has_save_time ? policy->save_time : situation->grace;
}
