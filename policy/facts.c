#include "policy/facts.h"

#include "base/text.h"

#include <math.h>
#include <string.h>

static const char *const names[FACT_COUNT] = {
    [FACT_PRICE_NODE] = "price.node",
    [FACT_PRICE_GPU] = "price.gpu",
    [FACT_PRICE_RATIO] = "price.ratio",
    [FACT_OFFER_NODE] = "offer.node",
    [FACT_OFFER_GPU] = "offer.gpu",
    [FACT_OFFER_RATIO] = "offer.ratio",
    [FACT_GPU_UTIL] = "gpu.util",
    [FACT_GPU_MEMORY] = "gpu.memory",
    [FACT_PREEMPT_NOTICES] = "preempt.notices",
    [FACT_PREEMPT_RISK] = "preempt.risk",
    [FACT_PREEMPT_RATE] = "preempt.rate",
    [FACT_CLUSTER_FREE_GPUS] = "cluster.free_gpus",
    [FACT_CLUSTER_PENDING_GPUS] = "cluster.pending_gpus",
    [FACT_JOB_SIZE] = "job.size",
    [FACT_JOB_INITIAL] = "job.initial",
    [FACT_JOB_PENDING] = "job.pending",
    [FACT_JOB_AGE] = "job.age",
    [FACT_JOB_COST] = "job.cost",
    [FACT_JOB_ON_DEMAND] = "job.on_demand",
    [FACT_JOB_PRICE_RATIO] = "job.price_ratio",
    [FACT_JOB_RATE] = "job.rate",
    [FACT_JOB_DONE] = "job.done",
    [FACT_JOB_ETA] = "job.eta",
    [FACT_JOB_EFFICIENCY] = "job.efficiency",
    [FACT_JOB_RESTART_COST] = "job.restart_cost",
    [FACT_TIME_HOUR] = "time.hour",
    [FACT_TIME_WEEKDAY] = "time.weekday",
};

struct fact fact_known(double value, msec as_of)
{
    if (!isfinite(value))
        return fact_unknown("the reading is not a finite number");
    return (struct fact){.known = true, .value = value, .as_of = as_of};
}

struct fact fact_unknown(const char *why)
{
    return (struct fact){.note = why};
}

double fact_number(const struct fact *fact)
{
    return fact->known ? fact->value : INFINITY;
}

const char *fact_name(enum fact_id id)
{
    return names[id];
}

const struct fact *facts_find(const struct facts *facts, const char *name)
{
    static const struct fact missing = {0};
    if (text_starts(name, "metric.")) {
        for (size_t i = 0; i < facts->metric_count; i++)
            if (text_equal(facts->metrics[i].name, name + strlen("metric.")))
                return &facts->metrics[i].fact;
    }
    for (size_t id = 0; id < FACT_COUNT; id++)
        if (text_equal(names[id], name))
            return &facts->of[id];
    return &missing;
}

void facts_add_metric(struct facts *facts, const char *name, struct fact fact)
{
    if (facts->metric_count < MOST_METRICS) {
        facts->metrics[facts->metric_count].name = name;
        facts->metrics[facts->metric_count++].fact = fact;
    }
}

struct short_text fact_format(double value)
{
    struct short_text out;
    if (fabs(value) >= 1000 && fabs(value) < 1e15)
        text_format(out.text, sizeof out.text, "%.0f", value);
    else
        text_format(out.text, sizeof out.text, "%.4g", value);
    return out;
}
