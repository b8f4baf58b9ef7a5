/* The simulated market and GPUs, as the providers that the agent polls. */
#include "providers/sim/sim.h"

struct sim_zone *sim_add_zone(struct sim *sim, const char *name, money price)
{
    struct sim_zone *zone = NEW(struct sim_zone);
    text_copy(zone->name, sizeof zone->name, name);
    zone->price = price;
    DL_APPEND(sim->market.zones, zone);
    return zone;
}

static void fetch_prices(struct price_feed *feed)
{
    static const struct error outage = {.text = "the simulated market is down"};
    const struct sim_market *market = (const struct sim_market *)feed->settings;
    struct sim_zone *zone;
    DL_FOREACH (market->zones, zone) {
        zone->quoted = market->down ? zone->quoted : zone->price;
        price_sheet_add(&feed->draft, (struct price_row){.zone = zone->name,
                                                         .instance_type = SIM_INSTANCE_TYPE,
                                                         .price = zone->price,
                                                         .on_demand = SIM_ON_DEMAND,
                                                         .gpus = 1});
        if (market->has_large_nodes)
            price_sheet_add(&feed->draft,
                            (struct price_row){.zone = zone->name,
                                               .instance_type = SIM_LARGE_INSTANCE_TYPE,
                                               .price = SIM_LARGE_GPUS * zone->price,
                                               .on_demand = SIM_LARGE_GPUS * SIM_ON_DEMAND,
                                               .gpus = SIM_LARGE_GPUS});
    }
    price_feed_done(feed, market->down ? &outage : NULL);
}

const struct price_provider sim_prices = {
    .section = &(const struct section){.name = "simulated", .size = sizeof(struct sim_market)},
    .fetch = fetch_prices,
};

static void read_gpus(void *self, const struct gpu_poll *poll)
{
    static const struct error outage = {.text = "the simulated GPU exporter is down"};
    const struct sim *sim = self;
    const struct sim_pod *pod;
    uint64_t card = 0;
    DL_FOREACH (sim->pods, pod)
        if (pod->state == SIM_POD_RUNNING && pod->job != &sim->no_job)
            gpu_readings_add(poll->readings, &(struct gpu_sample){.namespace = SIM_NAMESPACE,
                                                                  .pod = pod->name,
                                                                  .card = ++card,
                                                                  .gauge = GAUGE_UTIL,
                                                                  .value = pod->job->util});
    poll->done(poll->context, sim->gpus_down ? &outage : NULL);
}

const struct gpu_provider sim_gpus = {.section.name = "simulated", .read = read_gpus};
