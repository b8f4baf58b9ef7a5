#include "agent/history/ledger_slice.h"

#include "base/cluster/placement.h"
#include "base/codec.h"

#include <math.h>

#define LARGEST_NUMBER 1e30

static const char *const amount_keys[TALLY_STORED - TALLY_RATES] = {
    "work", "lost", "resizes", "dry_resizes", "dry_restarts", "dry_migrations"};

#define SLICE(member, type) FIELD(struct slice, member, type)

static const struct field fields[] = {
    {"p", SLICE(policy, BORROWED)},
    {"c", SLICE(currency, BORROWED)},
    {"r", SLICE(rule, BORROWED)},
    {"n", SLICE(size, INT), .most = MOST_WORKERS * MOST_GROUPS},
    {"fixed", SLICE(fixed_size, INT), .most = MOST_WORKERS * MOST_GROUPS, .always = true},
    {"created", SLICE(created, INT)},
    {"dry", SLICE(dry_run, BOOL)},
    {"last", SLICE(last, BOOL)},
    {0},
};

static json_t *short_number(double value)
{
    if (!(fabs(value) < 1e9))
        return fabs(value) < LARGEST_NUMBER ? json_real(value) : json_integer(0);
    value = round(value * 1e6) / 1e6;
    return value == floor(value) ? json_integer((json_int_t)value) : json_real(value);
}

/* Means are short where sums are not: a job at rest has 4 GPUs, not 0.333333 GPU-hours. */
static json_t *means_of(const struct slice *slice)
{
    json_t *means = json_array();
    int count = slice->end > slice->start ? TALLY_RATES : 0;
    while (count && slice->sums[count - 1] == 0)
        count--;
    for (int i = 0; i < count; i++)
        json_array_append_new(
            means, short_number(slice->sums[i] / ledger_hours(slice->end - slice->start)));
    return means;
}

json_t *slice_to_json(const struct slice *slice)
{
    json_t *value = json_pack("{sI}", "ms", (json_int_t)(slice->end - slice->start));
    if (!*slice->job && slice->sums[TALLY_NODE_HOURS] <= 0)
        return value;
    json_object_update_new(value, codec_write(fields, slice, SAME_CLOCK));
    json_object_set_new(value, "m", means_of(slice));
    if (slice->fixed_size == slice->size)
        json_object_del(value, "fixed");
    if (slice->has_work)
        json_set_real(value, amount_keys[0], slice->sums[TALLY_WORK]);
    for (int i = TALLY_WORK + 1; i < TALLY_STORED; i++)
        if (slice->sums[i] > 0)
            json_object_set_new(value, amount_keys[i - TALLY_RATES], short_number(slice->sums[i]));
    return value;
}

static void work_out(struct slice *slice)
{
    double *sums = slice->sums;
    if (!*slice->job)
        return;
    sums[TALLY_HOURS] = ledger_hours(slice->end - slice->start);
    if (!slice->has_work)
        return;
    /* A moment without a price, as at each start, does not spoil a slice. */
    double tolerated = sums[TALLY_HOURS] / 100;
    sums[TALLY_WORK_HOURS] = sums[TALLY_HOURS];
    if (sums[TALLY_UNPRICED_HOURS] <= tolerated) {
        sums[TALLY_COSTED_WORK] = sums[TALLY_WORK];
        sums[TALLY_COSTED_SPEND] = sums[TALLY_SPEND];
    }
    if (slice->size == slice->fixed_size && sums[TALLY_UNCOMPARED_HOURS] <= tolerated &&
        sums[TALLY_LOST_HOURS] + sums[TALLY_MODELLED_LOST_HOURS] == 0) {
        sums[TALLY_FIXED_WORK] = sums[TALLY_WORK];
        sums[TALLY_FIXED_WORK_SPEND] = sums[TALLY_FIXED_SPEND];
    }
}

bool slice_from_json(struct slice *slice, const char *job, wall_time start, const json_t *value)
{
    msec span = json_int_at(value, "ms", -1);
    *slice = (struct slice){.job = job, .policy = "", .currency = "", .fixed_size = -1};
    if (!job || span < 0 || span > LONGEST_SLICE || start <= 0 || start > INT64_MAX / 2 ||
        !codec_read(fields, slice, value, SAME_CLOCK))
        return false;
    slice->start = start;
    slice->end = start + span;
    slice->has_work = json_is_number(json_at(value, amount_keys[0]));
    if (slice->fixed_size < 0)
        slice->fixed_size = slice->size;
    const json_t *means = json_at(value, "m");
    for (int i = 0; i < TALLY_STORED; i++) {
        slice->sums[i] = i < TALLY_RATES ? json_number_value(json_array_get(means, (size_t)i)) *
                                               ledger_hours(span)
                                         : json_real_at(value, amount_keys[i - TALLY_RATES], 0);
        if (fabs(slice->sums[i]) > LARGEST_NUMBER)
            return false;
    }
    work_out(slice);
    return true;
}
