#include "signals/price_facts.h"

#include "base/buf.h"

#include <math.h>

static const char no_on_demand_price[] = "no source has the on-demand price, which a ratio needs";

static void add_term(struct price_sum *sum, double value, double weight, const struct quote *quote,
                     const char *why)
{
    if (!sum->why)
        sum->why = quote->known ? why : quote->why;
    sum->sum += value * weight;
    sum->weight += weight;
    sum->as_of = time_earliest(sum->as_of, quote->as_of);
}

static void add_ratio(struct price_sums *sums, const struct quote *quote, int workers)
{
    add_term(&sums->ratio, quote->on_demand ? (double)quote->price / (double)quote->on_demand : 0,
             workers, quote, quote->on_demand ? NULL : no_on_demand_price);
}

void price_sums_add(struct price_sums *sums, const struct priced_pool *pool, int workers)
{
    const struct quote *quote = &pool->quote;
    double price = money_to_real(quote->price);
    int gpus = pool->node_gpus ? pool->node_gpus : quote->gpus;
    add_term(&sums->node, price, workers, quote, NULL);
    add_term(&sums->gpu, gpus ? price / gpus : 0,
             workers * (pool->worker_gpus > 0 ? pool->worker_gpus : 1), quote,
             gpus ? NULL : "the node has no GPUs, or their number is not known");
    if (pool->spot)
        add_ratio(sums, quote, workers);
    add_term(&sums->cost, pool->cost.hourly, workers, quote, pool->cost.unknown);
    double dearer = !pool->spot    ? 1
                    : quote->price ? (double)quote->on_demand / (double)quote->price
                                   : 0;
    add_term(&sums->on_demand_cost, pool->cost.hourly * dearer, workers, quote,
             dearer > 0 ? pool->cost.unknown : no_on_demand_price);
    sums->on_demand += pool->spot ? 0 : workers;
}

/* Rounded, so that the mean of equal prices equals them, and does not cross a rule's threshold. */
static struct fact fact_of(const struct price_sum *sum, double divisor)
{
    if (sum->why)
        return fact_unknown(sum->why);
    return fact_known(round(sum->sum / divisor * 1e9) / 1e9, sum->as_of);
}

static struct fact mean_or_offer(const struct price_sum *sum, struct fact offer, const char *note)
{
    if (sum->weight > 0)
        return fact_of(sum, sum->weight);
    if (offer.known)
        offer.note = note;
    return offer;
}

void price_facts_set(struct facts *facts, const struct price_sums *placed,
                     const struct priced_pool *offer)
{
    struct fact *of = facts->of;
    struct price_sums next = {0};
    price_sums_add(&next, offer, 1);
    if (!offer->spot)
        add_ratio(&next, &offer->quote, 1);
    of[FACT_OFFER_NODE] = fact_of(&next.node, next.node.weight);
    of[FACT_OFFER_GPU] = fact_of(&next.gpu, next.gpu.weight);
    of[FACT_OFFER_RATIO] = fact_of(&next.ratio, next.ratio.weight);

    const char *note = placed->node.weight > 0 ? "no spot worker is placed, so this is the offer"
                                               : "no worker is placed, so this is the offer";
    of[FACT_PRICE_NODE] = mean_or_offer(&placed->node, of[FACT_OFFER_NODE], note);
    of[FACT_PRICE_GPU] = mean_or_offer(&placed->gpu, of[FACT_OFFER_GPU], note);
    of[FACT_PRICE_RATIO] = mean_or_offer(&placed->ratio, of[FACT_OFFER_RATIO], note);
    of[FACT_JOB_COST] = fact_of(&placed->cost, 1);
    of[FACT_JOB_ON_DEMAND] = fact_known(placed->on_demand, 0);
    const struct price_sum *full = &placed->on_demand_cost;
    of[FACT_JOB_PRICE_RATIO] = full->why       ? fact_unknown(full->why)
                               : full->sum > 0 ? fact_of(&placed->cost, full->sum)
                                               : of[FACT_OFFER_RATIO];
}

bool price_facts_are_spot(const struct price_sums *placed, const struct priced_pool *offer)
{
    return offer->spot || placed->ratio.weight > 0;
}

json_t *price_facts_blend(const double *facts)
{
    double cost = facts[FACT_JOB_COST], gpu = facts[FACT_PRICE_GPU];
    double ratio = facts[FACT_JOB_PRICE_RATIO], on_demand = facts[FACT_JOB_ON_DEMAND];
    if (!isfinite(cost) || cost <= 0 || !isfinite(on_demand))
        return NULL;
    AUTO_BUF summary = BUF(KIB);
    buf_printf(&summary, "%.2f an hour", cost);
    if (isfinite(gpu))
        buf_printf(&summary, ", %.2f a GPU-hour", gpu);
    if (isfinite(ratio))
        buf_printf(&summary, ", %.0f%% of on-demand", 100 * ratio);
    if (on_demand > 0)
        buf_printf(&summary, "; %.0f worker%s on demand", on_demand,
                   on_demand > 1 ? "s are" : " is");
    json_t *blend = json_object();
    json_set_real(blend, "hourly", cost);
    json_set_real(blend, "per_gpu", isfinite(gpu) ? gpu : NAN);
    json_set_real(blend, "ratio", isfinite(ratio) ? ratio : NAN);
    json_set_int(blend, "on_demand_workers", (int)on_demand);
    json_set_text(blend, "summary", buf_text(&summary));
    return blend;
}
