"""What changes cost beside the real Karpenter. Collected only with GPUTIDE_OPERATORS."""

import pytest

import lab
from losses import resizes, settings
from operators import karpenter as real
from operators.karpenter import PATIENCE, workers

__test__ = real.AVAILABLE

CHEAP = {"name": "cheap", "when": "offer.ratio < 0.4", "for": "0s", "scale": "+1"}


@pytest.fixture
def karpenter(cluster):
    with real.running(cluster) as running:
        yield running


def start(cluster, agent, webhook, rule, policy=None, **more):
    agent.write("prices.csv", real.PRICES)
    prices = [{"provider": "file", "path": "prices.csv"}]
    agent.start(settings(cluster, webhook, {
        "elastic": "assumed", "max": 6, "warmup": "0s", "scale_interval": "1s", "rules": [rule],
        **(policy or {})}, version=2, prices=prices, **more))


def on_demand_claims(cluster):
    return cluster.list("NodeClaim", "karpenter.sh/nodepool=fallback")


def begin_with_little_spot(cluster, karpenter):
    """Two workers, room on spot for one more, and any number on demand."""
    karpenter.add_pool(gpus=3, weight=100, consolidate_after="1s")
    karpenter.add_pool("fallback", capacity="on-demand", consolidate_after="1s")
    cluster.create(lab.indexed_job("bert", 2))
    return workers(cluster, 2)


def test_cheap_growth_that_lands_on_demand_is_withdrawn(cluster, karpenter, webhook, agent):
    begin_with_little_spot(cluster, karpenter)
    start(cluster, agent, webhook, CHEAP)
    lab.wait_for(lambda: len(resizes(agent, "bert")) == 3, "the withdrawal", PATIENCE)
    assert resizes(agent, "bert") == [(2, 3), (3, 4), (4, 3)]
    alert = webhook.wait_message("on-demand-growth")["data"]
    assert alert["severity"] == "warning"
    assert (alert["price"]["hourly"], alert["price"]["on_demand_workers"]) == (6, 1)

    lab.wait_for(lambda: not on_demand_claims(cluster), "the on-demand node to go", PATIENCE)
    assert len(workers(cluster, 3)) == 3
    job = agent.json("explain", "bert")
    assert (job["reason"], job["price"]["hourly"]) == ("backoff", 3)
    assert "3.00/h (33%)" in agent.cli("status").stdout


def test_a_placeholder_proves_spot_before_the_job_grows(cluster, karpenter, webhook, agent):
    home = f"{cluster.namespace}-home"
    cluster.add_namespace(home)
    begin_with_little_spot(cluster, karpenter)
    start(cluster, agent, webhook, CHEAP, {"pending_timeout": "25s"},
          placeholders={"namespace": home})

    def has_given_up():
        assert not on_demand_claims(cluster)
        return agent.json("explain", "bert")["reason"] == "backoff"

    lab.wait_for(has_given_up, "growth to back off", PATIENCE)
    assert resizes(agent, "bert") == [(2, 3)]


def test_a_shrink_empties_a_node_and_names_the_setting_that_keeps_it(cluster, karpenter, webhook,
                                                                     agent):
    karpenter.add_pool(types=(real.LARGE,))
    cluster.create(lab.indexed_job("bert", 4))
    workers(cluster, 4)
    start(cluster, agent, webhook, {"name": "less", "scale": "-1"})
    lab.wait_for(lambda: "NodePool gpus has consolidateAfter: Never" in
                 agent.cli("status").stdout, "the setting to be named", PATIENCE)
    webhook.wait_message("node-kept")
    assert resizes(agent, "bert") == [(4, 2)]

    cluster.patch("NodePool", "gpus", {"spec": {"disruption": {"consolidateAfter": "1s"}}})
    lab.wait_for(lambda: "node-freed" in [entry["reason"] for entry in agent.json("log", "bert")],
                 "the node to go", PATIENCE)
    assert len(karpenter.nodes()) == 1
