#include "policy/plan/pace.h"

#include "base/text.h"

void plan_pace_take(struct plan_pace *pace, const struct profile_view *view, double scaling,
                    bool in_hours)
{
    static const struct profile empty;
    pace->profile = *(view->profile ? view->profile : &empty);
    pace->profile.scaling = scaling;
    text_copy(pace->gpu_type, sizeof pace->gpu_type, view->gpu_type ? view->gpu_type : "");
    if (pace->assumed)
        profile_forget_rates(&pace->profile);
    if (in_hours && !profile_find(&pace->profile, pace->gpu_type, 1))
        profile_add_rate(&pace->profile, pace->gpu_type, 1, 1, MINUTE);
}

double plan_pace_rate(const struct plan_pace *pace, int size)
{
    return profile_speed(&pace->profile, pace->gpu_type, size).rate;
}

msec plan_pace_restart(const struct plan_pace *pace)
{
    return pace->profile.restart.count ? pace->profile.restart.mean : pace->restart_prior;
}

msec plan_pace_slow_restart(const struct plan_pace *pace)
{
    return time_latest(pace->profile.restart.mean, pace->restart_prior);
}
