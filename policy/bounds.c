#include "policy/bounds.h"

#include "base/number.h"

static bool contains(const int *sizes, size_t count, int size)
{
    for (size_t i = 0; i < count; i++)
        if (sizes[i] == size)
            return true;
    return false;
}

static int ascending(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

/* False if sizes are listed and none is left. */
static bool list_sizes(const struct policy *policy, const struct situation *situation,
                       struct bounds *bounds)
{
    bool own = situation->own_size_count > 0;
    const int *listed = own ? situation->own_sizes : policy->sizes.items;
    size_t count = own ? (size_t)situation->own_size_count : policy->sizes.count;
    bounds->size_count = 0;
    for (size_t i = 0; i < count; i++) {
        bool in_policy =
            !policy->sizes.count || contains(policy->sizes.items, policy->sizes.count, listed[i]);
        if (in_policy && listed[i] >= 0 && listed[i] <= MOST_WORKERS &&
            listed[i] % bounds->step == 0)
            bounds->sizes[bounds->size_count++] = listed[i];
    }
    if (bounds->size_count > 1)
        qsort(bounds->sizes, (size_t)bounds->size_count, sizeof(int), ascending);
    return !count || bounds->size_count;
}

static int common_divisor(int a, int b)
{
    while (b) {
        int rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

int bounds_at_most(const struct bounds *bounds, int size)
{
    size = int_min(size, bounds->cap);
    int found = size < 0 || bounds->size_count ? -1 : size - size % bounds->step;
    for (int i = 0; i < bounds->size_count && bounds->sizes[i] <= size; i++)
        found = bounds->sizes[i];
    return found >= bounds->floor ? found : -1;
}

int bounds_at_least(const struct bounds *bounds, int size)
{
    size = int_max(size, bounds->floor);
    int found = bounds->size_count ? -1 : (size + bounds->step - 1) / bounds->step * bounds->step;
    for (int i = bounds->size_count - 1; i >= 0 && bounds->sizes[i] >= size; i--)
        found = bounds->sizes[i];
    return found <= bounds->cap ? found : -1;
}

bool bounds_allow(const struct bounds *bounds, int size)
{
    return size >= 0 && bounds_at_most(bounds, size) == size;
}

/* A hold works within the other bounds, and its floor wins over its cap. */
static void apply_holds(const struct situation *situation, struct bounds *bounds)
{
    if (situation->hold_min > bounds->floor) {
        int floor = bounds_at_least(bounds, situation->hold_min);
        bounds->floor = floor < 0 ? bounds->cap : floor;
        bounds->floor_reason = REASON_HOLD;
    }
    if (situation->hold_max < bounds->cap) {
        bounds->cap = int_max(bounds_at_most(bounds, situation->hold_max), bounds->floor);
        bounds->cap_reason = REASON_HOLD;
    }
}

void bounds_of(const struct policy *policy, const struct situation *situation,
               struct bounds *bounds)
{
    int least = 0, most = 0, step = 0;
    bounds->conflict = false;
    for (int i = 0; i < situation->group_count; i++) {
        const struct group_situation *group = &situation->groups[i];
        least += group->min;
        most += group->max;
        step = common_divisor(step, int_max(group->step, 1));
        bounds->conflict |= group->min > group->max;
    }
    bounds->step = int_max(step, 1);
    if (situation->restart.fixed) {
        int size = int_max(situation_size(situation), least);
        *bounds = (struct bounds){size, size, REASON_FIXED_SIZE, REASON_FIXED_SIZE,
                                  size, size, .step = 1};
        return;
    }
    bounds->floor = int_max(int_max(policy->min, situation->own_min), least);
    bounds->cap = int_min(int_min(policy->max, situation->own_max), most);
    bounds->floor_reason = situation->gang_floor > bounds->floor ? REASON_GANG : REASON_AT_MINIMUM;
    bounds->cap_reason = REASON_AT_MAXIMUM;
    bounds->floor = int_max(bounds->floor, situation->gang_floor);

    bounds->conflict |= !list_sizes(policy, situation, bounds);
    int floor = bounds_at_least(bounds, 0), cap = bounds_at_most(bounds, MOST_WORKERS);
    bounds->conflict |= floor < 0 || cap < 0;
    if (!bounds->conflict) {
        bounds->floor = floor;
        bounds->cap = cap;
    }
    bounds->unheld_floor = bounds->floor;
    bounds->unheld_cap = bounds->cap;
    if (!bounds->conflict)
        apply_holds(situation, bounds);
}
